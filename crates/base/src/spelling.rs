//! Suggests what a misspelt name was meant to be.

/// The candidate closest to `word` in any letter case, if one is close enough to be a slip.
pub fn nearest<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let word = word.to_lowercase();
    let length = word.chars().count();
    let tolerance = length.div_ceil(3).max(length.min(4) / 2);
    candidates
        .into_iter()
        // Skipped first, because the distance costs the product of the two lengths.
        .filter(|candidate| candidate.as_ref().chars().count().abs_diff(length) <= tolerance)
        .map(|candidate| {
            let distance = strsim::osa_distance(&word, &candidate.as_ref().to_lowercase());
            (distance, candidate)
        })
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// An ending for a message about the unknown `word`: the nearest candidate, or nothing.
pub fn hint<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> String {
    nearest(word, candidates)
        .map(|name| format!("; did you mean `{}`?", name.as_ref()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_slips_and_leaves_strangers_alone() {
        let columns = ["fare", "total", "pickup_zone"];
        assert_eq!(nearest("fair", columns), Some("fare"));
        assert_eq!(nearest("PICKUP_ZOEN", columns), Some("pickup_zone"));
        assert_eq!(nearest("driver", columns), None);
        assert_eq!(nearest("", columns), None);
        assert_eq!(hint("totl", columns), "; did you mean `total`?");
    }
}
