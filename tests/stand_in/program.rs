//! The stand-in for AWS as a program: `stand-in DIRECTORY [PORT]`. `service.rs` says what goes in the directory.

mod service;

fn main() -> std::io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let directory = std::path::PathBuf::from(
        arguments.next().ok_or_else(|| std::io::Error::other("usage: stand-in DIRECTORY [PORT]"))?,
    );
    let port = service::start(&directory, arguments.next().and_then(|port| port.parse().ok()).unwrap_or(0))?;
    let address = format!("http://127.0.0.1:{port}");
    std::fs::write(directory.join("address"), &address)?;
    println!("export AWS_ENDPOINT_URL={address} AWS_EC2_METADATA_SERVICE_ENDPOINT={address}");
    loop {
        std::thread::park();
    }
}
