//! The short names by which jobs ask for a model of card.

const BRANDS: [&str; 7] = [
    "nvidia", "geforce", "tesla", "quadro", "amd", "radeon", "instinct",
];
/// Words after the model's number that tell it from another model.
const VARIANTS: [&str; 8] = ["ti", "super", "ada", "laptop", "d", "xt", "xtx", "gre"];

/// `a100` for "NVIDIA A100-SXM4-80GB".
pub fn short_name(model: &str) -> String {
    let lower = model.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words
        .filter(|word| !word.is_empty() && !BRANDS.contains(word))
        .collect();
    let name: String = match words
        .iter()
        .position(|word| word.contains(|c: char| c.is_ascii_digit()))
    {
        Some(number) => {
            // "A6000" names a card by itself, and "4090" needs its "RTX".
            let first = if words[number].starts_with(|c: char| c.is_ascii_digit()) {
                0
            } else {
                number
            };
            let variants = words[number + 1..]
                .iter()
                .filter(|word| VARIANTS.contains(word));
            words[first..=number]
                .iter()
                .chain(variants)
                .copied()
                .collect()
        }
        None => words.iter().take(2).copied().collect(),
    };
    if name.is_empty() {
        "gpu".to_string()
    } else {
        format!("{name:.64}")
    }
}
