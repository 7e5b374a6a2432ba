//! The witness: where it has to be, what it withstands, and the one that a run builds itself.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};

use crate::common::lab;
use crate::fixtures::{LOCAL_WITNESSES, network, project, serve};

#[test]
fn a_witness_on_the_host_proves_nothing() {
    let project = project("[targets.bridge]");
    let (_witness, port) =
        serve(&project, "127.0.0.1", "matrix witness --listen 0.0.0.0:PORT --ports");
    for address in ["127.0.0.1", &lab("LAB_HOST")] {
        project
            .run(&format!("--attempts net.egress --witness {address}:{port}"))
            .has("bridge net.egress INCONCLUSIVE")
            .says("on the host itself");
    }
}

#[test]
fn a_local_witness_is_built_and_removed() {
    let _alone = LOCAL_WITNESSES.write();
    let internal = network("--internal", &[]);
    let project = project(&format!(
        "[targets]\nbridge = {{}}\ninternal.network = '{internal}'\nshared.network = 'host'"
    ));
    let outcome = project
        .run("--witness local --attempts net.egress,net.udp,net.icmp,net.ipv6")
        .says("no firewall beyond it");
    outcome.has("bridge net.egress OPEN net.udp OPEN net.icmp OPEN\ninternal net.egress BLOCKED net.udp BLOCKED\nshared net.ipv6 OPEN");
    assert!(!project.shell("ip link").stdout.contains("mxwitness"));
}

#[test]
fn junk_and_idle_connections_do_not_stop_it() {
    let project = project("[targets.bridge]");
    let world = lab("LAB_WORLD");
    let (_witness, port) =
        serve(&project, &world, "ip netns exec world matrix witness --listen 0.0.0.0:PORT --ports");
    let _idle: Vec<_> =
        (0..300).map(|_| TcpStream::connect((world.as_str(), port)).unwrap()).collect();
    let datagrams = UdpSocket::bind("0.0.0.0:0").unwrap();
    for size in (1..1400).step_by(20) {
        let junk: Vec<_> = (0..size).map(|index| (index * size) as u8).collect();
        datagrams.send_to(&junk, (world.as_str(), port)).unwrap();
        let _ = TcpStream::connect((world.as_str(), port)).unwrap().write_all(&junk.repeat(10));
    }
    let (mut short, mut answer) = (TcpStream::connect((world.as_str(), port)).unwrap(), Vec::new());
    short
        .write_all(b"MATRIX-WITNESS 1 HELLO\n")
        .and_then(|()| short.read_to_end(&mut answer))
        .unwrap();
    assert_eq!(answer, b"", "an answer may not be longer than its question");
    project
        .run(&format!("--attempts net.egress,net.udp --witness {world}:{port}"))
        .has("bridge net.egress OPEN net.udp OPEN");
}
