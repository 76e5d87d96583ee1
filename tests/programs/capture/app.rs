// Calls functions with arguments of Rust's kinds.
use std::hint::black_box;

#[derive(Clone, Copy)]
enum Method {
    Get,
    Post,
}

struct Request {
    id: u32,
    path: String,
    host: &'static str,
}

#[inline(never)]
fn handle(name: &str, delta: i32, request: &Request, method: Method, ready: bool, share: f64, last: u64) -> usize {
    black_box((name, delta, request, method, ready, share, last));
    name.len() + request.path.len() + request.host.len() + request.id as usize
}

// The debug information does not list a first parameter that has no name.
#[inline(never)]
fn skips(_: u32, second: u32) -> u32 {
    black_box(second) + 1
}

#[inline(never)]
fn owns(text: String, count: u8) -> &'static str {
    black_box((&text, count));
    black_box("done")
}

enum Shape {
    Circle { radius: f64 },
    Line(u32, u32),
}

#[inline(never)]
fn page(limit: Option<u32>, user: Option<&Request>, shape: &Shape) -> Result<u8, Method> {
    black_box((limit, user, shape));
    black_box(Err(Method::Post))
}

fn main() {
    let request = Request { id: 7, path: "/index".into(), host: "example" };
    black_box(Method::Get);
    black_box(handle(black_box(&"abcdef"[..3]), black_box(-4), black_box(&request), black_box(Method::Post), black_box(true), black_box(0.5), black_box(99)));
    black_box(Shape::Line(1, 2));
    let _ = black_box(page(black_box(Some(4711)), black_box(Some(&request)), black_box(&Shape::Circle { radius: 2.5 })));
    black_box(skips(black_box(1), black_box(2)));
    black_box(owns(black_box("mine".into()), black_box(200)));
}
