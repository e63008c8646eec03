//! Medians and ratios, printed as Markdown.

use crate::Result;

#[derive(Clone, Copy)]
pub enum Better {
    Higher,
    Lower,
}

pub struct Measure<Subject> {
    pub name: &'static str,
    pub better: Better,
    /// How many times better than the best peer we aim to be.
    pub target: Option<f64>,
    pub take: fn(Subject) -> Result<f64>,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Three significant digits, or all of a large number's.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

/// Ours is the first subject. They take turns, so that a noisy moment does not favour one.
pub fn compare<Subject: Copy>(
    subjects: &[(&str, Subject)],
    measures: &[Measure<Subject>],
    only: &str,
) -> Result {
    let rounds = std::env::var("BENCH_ROUNDS").map_or(Ok(3), |rounds| rounds.parse())?;
    let names: Vec<&str> = subjects.iter().map(|(name, _)| *name).collect();
    println!("\n| Measure | {} | Times better | Target |", names.join(" | "));
    println!("|---|{}", "--:|".repeat(subjects.len() + 2));
    for measure in measures.iter().filter(|measure| measure.name.contains(only)) {
        let mut samples = vec![Vec::new(); subjects.len()];
        for _ in 0..rounds {
            for (samples, (name, subject)) in samples.iter_mut().zip(subjects) {
                let sample = (measure.take)(*subject);
                samples.push(sample.map_err(|error| format!("{name}, {}: {error}", measure.name))?);
            }
        }
        let medians: Vec<f64> = samples.into_iter().map(median).collect();
        let ratio = |peer: &f64| match measure.better {
            Better::Higher => medians[0] / peer,
            Better::Lower => peer / medians[0],
        };
        let ratio = medians[1..].iter().map(ratio).reduce(f64::min).map(figure).unwrap_or_default();
        let target = measure.target.map(|target| target.to_string()).unwrap_or_default();
        let figures: Vec<String> = medians.iter().copied().map(figure).collect();
        println!("| {} | {} | {ratio} | {target} |", measure.name, figures.join(" | "));
    }
    Ok(())
}
