//! For each number on its input, calls work() that often and says "done".

#[no_mangle]
#[inline(never)]
pub fn work(amount: u64) {
    std::hint::black_box(amount);
}

fn main() {
    println!("ready {}", std::process::id());
    for line in std::io::stdin().lines() {
        (0..line.unwrap().parse().unwrap()).for_each(work);
        println!("done");
    }
}
