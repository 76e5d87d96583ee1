//! As shapes.c, for Rust: generics, trait objects, threads and a panic that is caught.
use std::hint::black_box;

trait Task {
    fn run(&self) -> u64;
}

struct Square(u64);

impl Task for Square {
    #[inline(never)]
    fn run(&self) -> u64 {
        multiply(black_box(self.0), self.0)
    }
}

#[inline(never)]
fn multiply<T: std::ops::Mul<Output = T>>(left: T, right: T) -> T {
    black_box(left * right)
}

#[inline(never)]
fn check(round: u64) {
    if black_box(round) % 25 == 0 {
        std::panic::resume_unwind(Box::new("one in 25"));
    }
}

#[inline(never)]
fn work() -> u64 {
    let mut result = 0;
    for round in 0..100 {
        let task: &dyn Task = &Square(round);
        result += black_box(task).run();
        result += std::panic::catch_unwind(|| check(round)).is_err() as u64;
    }
    result
}

fn main() {
    let other = std::thread::spawn(work);
    println!(r#"{{"result":{}}}"#, work() + other.join().unwrap());
    let counts = [("work", 2), ("check", 200), ("multiply", 200), ("Square::run", 200)];
    for (function, count) in counts {
        println!(r#"{{"function":"tasks::{function}","count":{count}}}"#);
    }
}
