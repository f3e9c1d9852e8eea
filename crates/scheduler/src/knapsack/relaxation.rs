//! The linear relaxation, solved greedily along each group's convex hull.

use super::{Item, total};

pub struct Relaxed {
    /// A feasible solution in which each pick minimises `cost + price * weight` in its group.
    pub picks: Vec<usize>,
    /// What a unit of capacity is worth: the constraint's Lagrange multiplier.
    pub price: f64,
}

/// A change from one corner of a group's hull to the next heavier and cheaper one.
struct Upgrade {
    /// The cost saved for each unit of weight added.
    saving: f64,
    weight: f64,
    group: usize,
    to: usize,
}

pub(crate) fn relax(groups: &[Vec<Item>], capacity: f64) -> Option<Relaxed> {
    let mut picks = Vec::with_capacity(groups.len());
    let mut steps = Vec::new();
    let mut corners = Vec::new();
    for (group, items) in groups.iter().enumerate() {
        hull(items, &mut corners);
        picks.push(*corners.first()?);
        steps.extend(corners.windows(2).map(|pair| Upgrade {
            saving: saving(items[pair[0]], items[pair[1]]),
            weight: items[pair[1]].weight - items[pair[0]].weight,
            group,
            to: pair[1],
        }));
    }
    let mut room = capacity - total(groups, &picks).weight;
    if room < 0.0 {
        return None;
    }
    // Savings fall strictly along a hull, so each group's steps stay in order.
    steps.sort_unstable_by(|a, b| b.saving.total_cmp(&a.saving));
    for step in steps {
        if step.weight > room {
            let price = step.saving;
            return Some(Relaxed { picks, price });
        }
        room -= step.weight;
        picks[step.group] = step.to;
    }
    Some(Relaxed { picks, price: 0.0 })
}

/// Leaves in `corners` the places of the items on the lower convex hull, lightest to cheapest.
fn hull(items: &[Item], corners: &mut Vec<usize>) {
    corners.clear();
    corners.extend((0..items.len()).rev());
    corners.sort_by(|&a, &b| {
        let (a, b) = (items[a], items[b]);
        a.weight
            .total_cmp(&b.weight)
            .then(a.cost.total_cmp(&b.cost))
    });
    let mut kept = 0;
    for index in 0..corners.len() {
        let next = items[corners[index]];
        if kept > 0 && next.cost >= items[corners[kept - 1]].cost {
            continue;
        }
        while let [.., before, last] = corners[..kept]
            && saving(items[before], items[last]) <= saving(items[last], next)
        {
            kept -= 1;
        }
        corners[kept] = corners[index];
        kept += 1;
    }
    corners.truncate(kept);
}

fn saving(light: Item, heavy: Item) -> f64 {
    // Weights that differ by next to nothing must not make the price infinite.
    ((light.cost - heavy.cost) / (heavy.weight - light.weight)).min(1e100)
}
