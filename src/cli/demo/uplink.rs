//! A relay on loopback that stands for a site's uplink, and can be cut.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio::sync::watch;

use fogline_connectors::Background;

pub struct Uplink {
    pub address: SocketAddr,
    is_up: watch::Sender<bool>,
    _thread: Background,
}

impl Uplink {
    pub fn to(cloud: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, (is_up, state)) = (listener.local_addr()?, watch::channel(true));
        let thread = Background::spawn("uplink", move |dismissal| async move {
            tokio::select! {
                _ = dismissal => {}
                _ = accept(listener, cloud, state) => {}
            }
        });
        Ok(Uplink {
            address,
            is_up,
            _thread: thread?,
        })
    }

    pub fn set_up(&self, is_up: bool) {
        self.is_up.send_replace(is_up);
    }
}

async fn accept(
    listener: TcpListener,
    cloud: SocketAddr,
    is_up: watch::Receiver<bool>,
) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let ((mut site, _), mut is_up) = (listener.accept().await?, is_up.clone());
        tokio::spawn(async move {
            let relay = async {
                copy_bidirectional(&mut site, &mut TcpStream::connect(cloud).await?).await
            };
            tokio::select! {
                biased;
                _ = is_up.wait_for(|is_up| !is_up) => {}
                _ = relay => {}
            }
        });
    }
}
