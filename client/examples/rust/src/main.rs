//! Logs an event in each call of `handle`, so that a filter can say `data.user == 42`.
//!
//!     cargo build --release
//!     xrayctl subscribe --view calls --functions shop::handle --filter 'data.user == 42' \
//!         -- target/release/shop
use std::ffi::{c_char, c_int};

// From <xrayd/producer.h>.
const XRAYD_ENCODING_JSON: c_int = 2;
extern "C" {
    fn xrayd_describe_event(kind: u16, name: *const c_char, encoding: c_int) -> c_int;
    fn xrayd_typed_event(kind: u16, data: *const u8, size: usize);
}

const EVENT_REQUEST: u16 = 1;

/// The event belongs to the caller, as this function leaves no call of its own.
#[inline(always)]
fn log_request(json: &str) {
    // SAFETY: the library copies these bytes before it returns.
    unsafe { xrayd_typed_event(EVENT_REQUEST, json.as_ptr(), json.len()) }
}

#[inline(never)]
fn handle(user: u64) {
    log_request(&format!(r#"{{"user":{user}}}"#));
    std::thread::sleep(std::time::Duration::from_micros(10 * user));
}

fn main() {
    // SAFETY: the name ends with a zero byte, and is copied.
    unsafe { xrayd_describe_event(EVENT_REQUEST, c"request".as_ptr(), XRAYD_ENCODING_JSON) };
    for user in 1..=50 {
        handle(user);
    }
}
