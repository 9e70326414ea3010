//! Every second call panics, and the caller catches that.

pub trait Compact {
    fn compact(&self, round: u32) -> u32;
}

pub struct Table<T>(T);

impl<T: Copy + Into<u32>> Compact for Table<T> {
    #[inline(never)]
    fn compact(&self, round: u32) -> u32 {
        assert!(round % 2 == 0);
        self.0.into() + round
    }
}

#[inline(never)]
fn flush(round: u32) -> u32 {
    std::panic::catch_unwind(|| Table(7u8).compact(round)).unwrap_or(100)
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let rounds = 5 + std::env::args().count() as u32;
    println!("{}", (0..rounds).map(flush).sum::<u32>());
}
