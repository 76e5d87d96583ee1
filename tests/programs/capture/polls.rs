// Two async functions, which block, and a plain one that has a closure.
use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::{hint::black_box, thread::sleep, time::Duration};

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

async fn handle(id: u32) -> u32 {
    sleep(Duration::from_millis(30));
    id + 1
}

async fn generic<T>(value: T) -> T {
    sleep(Duration::from_millis(30));
    value
}

#[inline(never)]
fn plain() -> u32 {
    let inner: &dyn Fn() -> u32 = &|| black_box(1);
    black_box(inner)() + 1
}

fn finish(task: Box<dyn Future<Output = u32>>) {
    let mut task = Box::into_pin(black_box(task));
    let waker = Waker::from(Arc::new(Idle));
    while task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {}
}

fn main() {
    finish(Box::new(handle(1)));
    finish(Box::new(generic(plain())));
}
