//! Links the producer library, wherever pkg-config says that it is.
use std::process::Command;

fn main() {
    let answer = Command::new("pkg-config")
        .args(["--variable=libdir", "xrayd-producer"])
        .output()
        .expect("cannot run pkg-config");
    assert!(answer.status.success(), "pkg-config cannot find xrayd-producer");
    println!("cargo:rustc-link-search={}", String::from_utf8_lossy(&answer.stdout).trim());
    println!("cargo:rustc-link-lib=xrayd-producer");
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
}
