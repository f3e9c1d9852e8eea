//! How the vectors that hold an entry for each group grow.
//!
//! Doubling would leave up to half of each unused. State sizes do not count that, but it is resident
//! wherever the allocator has reused memory.

/// Makes room for `length` entries. A large vector grows by a quarter, unless it needs more.
#[inline]
pub(super) fn make_room<T>(entries: &mut Vec<T>, length: usize) {
    const SMALL_BYTES: usize = 1 << 16;
    if length > entries.capacity() && length * size_of::<T>() > SMALL_BYTES {
        let capacity = length.max(entries.capacity() + entries.capacity() / 4);
        entries.reserve_exact(capacity - entries.len());
    }
}

/// Adds empty entries until there are `length`.
pub(super) fn grow<T: Default>(entries: &mut Vec<T>, length: usize) {
    make_room(entries, length);
    entries.resize_with(length, T::default);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_vector_has_little_to_spare_and_seldom_moves() {
        let (mut entries, mut moves) = (Vec::<u64>::new(), 0);
        for length in (10_000..1_000_000).step_by(100) {
            let before = entries.capacity();
            grow(&mut entries, length);
            moves += usize::from(entries.capacity() != before);
            assert!(entries.capacity() <= length + length / 4);
        }
        assert!(moves < 25, "{moves}");
    }
}
