//! The stand-in for AWS as a program: `stand-in FOLDER [PORT]`. `service.rs` says what goes in the folder.

mod service;
mod wire;

fn main() -> std::io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = std::path::PathBuf::from(
        arguments.next().ok_or_else(|| std::io::Error::other("usage: stand-in FOLDER [PORT]"))?,
    );
    let port = service::start(&folder, arguments.next().and_then(|port| port.parse().ok()).unwrap_or(0))?;
    let address = format!("http://127.0.0.1:{port}");
    std::fs::write(folder.join("address"), &address)?;
    println!("export AWS_ENDPOINT_URL={address} AWS_EC2_METADATA_SERVICE_ENDPOINT={address}");
    loop {
        std::thread::park();
    }
}
