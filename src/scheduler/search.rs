//! A search for the smallest count that is enough.

/// The least count up to `most` for which `attempt` succeeds, given that it then does for every larger one.
pub fn fewest<T>(most: usize, attempt: impl Fn(usize) -> Option<T>) -> Option<(usize, T)> {
    // Small counts come first, since they are the likeliest and the quickest to try.
    let mut low = 0;
    let mut high = 0;
    let mut best = loop {
        if let Some(found) = attempt(high) {
            break found;
        }
        if high == most {
            return None;
        }
        low = high + 1;
        high = most.min(high * 4 + 1);
    };
    while low < high {
        let middle = low.midpoint(high);
        match attempt(middle) {
            Some(found) => {
                high = middle;
                best = found;
            }
            None => low = middle + 1,
        }
    }
    Some((high, best))
}
