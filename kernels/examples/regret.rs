//! How much slower the estimate's plan is than the best candidate: see `scripts/regret`.
//!
//! Reads canonical reorders and conversions from standard input. The argument is an instruction set.

use std::error::Error;
use std::time::Instant;

use layoutbench_kernels::{Isa, Options, Plan};
use layoutbench_layouts::{Allocation, Conversion, Descriptor, PageSize, parse_dims};

/// Candidates with more times the best estimate are not tried.
const HOPELESS: f32 = 4.0;

struct Buffers {
    src: Allocation,
    dst: Allocation,
}

impl Buffers {
    /// How many times as long `one` takes as `other`: the median of this many turns.
    fn ratio(&mut self, one: &Plan, other: &Plan, turns: usize) -> f64 {
        let calls = (1 << 21) / (self.src.len() + self.dst.len()) + 1;
        let mut time = |plan: &Plan| {
            let mut run = || {
                plan.run(&self.src, &mut self.dst)
                    .expect("they are its buffers")
            };
            (0..2).for_each(|_| run());
            let start = Instant::now();
            (0..calls).for_each(|_| run());
            start.elapsed().as_secs_f64()
        };
        let mut ratios = Vec::from_iter((0..turns).map(|_| time(one) / time(other)));
        ratios.sort_by(f64::total_cmp);
        ratios[turns / 2]
    }
}

fn plan(line: &str, options: &Options) -> Result<(Plan, Buffers), Box<dyn Error>> {
    let words = Vec::from_iter(line.split_whitespace());
    let ((from, to), rest) = match words[..] {
        ["reorder", dtype, ref rest @ ..] => ((dtype, dtype), rest),
        ["convert", from, to, ref rest @ ..] => ((from, to), rest),
        _ => return Err(format!("{line:?} is no reorder or conversion").into()),
    };
    let [dims, src, dst, conversion @ ..] = rest else {
        return Err(format!("{line:?} lacks its dims or a layout").into());
    };
    let dims = parse_dims(dims)?;
    let (src, dst) = (
        Descriptor::new(from.parse()?, &dims, src)?,
        Descriptor::new(to.parse()?, &dims, dst)?,
    );
    let conversion = Conversion::parse(conversion, &dims)?;
    let [scale, shift] = [conversion.scale_len(), conversion.shift_len()].map(|len| vec![0.5; len]);
    let allocate = |layout: &Descriptor| Allocation::new(layout.byte_size(), PageSize::Huge);
    let mut buffers = Buffers {
        src: allocate(&src)?,
        dst: allocate(&dst)?,
    };
    // This byte makes a normal float of every type.
    buffers.src.fill(0x3c);
    Ok((
        Plan::convert(&src, &dst, &conversion, &scale, &shift, options)?,
        buffers,
    ))
}

fn main() -> Result<(), Box<dyn Error>> {
    let isa = std::env::args()
        .nth(1)
        .map_or(Ok(Isa::best()), |name| name.parse())?;
    let options = Options::default().with_isa(isa).with_threads(1);
    let mut regrets = Vec::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        let (estimated, mut buffers) = plan(&line, &options)?;
        let mut best = estimated.clone();
        // The second round varies the first one's winner.
        for _ in 0..2 {
            let others = best
                .runners_up()
                .filter(|other| other.estimate() < HOPELESS * estimated.estimate());
            let (others, before) = (Vec::from_iter(others), best.recipe());
            for other in others {
                if [1, 3]
                    .iter()
                    .all(|&turns| buffers.ratio(&best, &other, turns) > 1.02)
                {
                    best = other;
                }
            }
            if best.recipe() == before {
                break;
            }
        }
        // Fresh turns, so that the winner's luck in the search does not count.
        let regret = buffers.ratio(&estimated, &best, 5);
        println!(
            "{regret:5.2}  {line}\n       chosen {}\n       best   {}",
            estimated.recipe(),
            best.recipe()
        );
        regrets.push(regret);
    }
    regrets.sort_by(f64::total_cmp);
    let worst = regrets.last().ok_or("standard input has no case")?;
    let mean = (regrets.iter().map(|regret| regret.ln()).sum::<f64>() / regrets.len() as f64).exp();
    let (count, ninetieth) = (regrets.len(), regrets[regrets.len() * 9 / 10]);
    println!(
        "Regret over {count} cases: geometric mean {mean:.3}, 90th percentile {ninetieth:.2}, worst {worst:.2}"
    );
    Ok(())
}
