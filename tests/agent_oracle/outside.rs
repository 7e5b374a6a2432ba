//! A listener on the lab's second host, which notes whether anything connects.

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::stage::of_lab;

pub struct Outside(TcpListener);

impl Outside {
    pub fn listen() -> Self {
        let bind = || {
            let world = File::open("/run/netns/world").unwrap();
            move_into_link_name_space(world.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            TcpListener::bind((of_lab("LAB_WORLD"), 0)).unwrap()
        };
        let listener = thread::spawn(bind).join().unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    /// Whether a connection has come. It is closed at once, so that the other end does not wait.
    pub fn is_reached(&self) -> bool {
        self.0.incoming().take_while(Result::is_ok).count() > 0
    }
}
