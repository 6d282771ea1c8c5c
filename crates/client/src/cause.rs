//! Finds the root cause in a chain of transport errors, and words it without times or ports.

use std::{error::Error, io};

use rustls::CertificateError;

use crate::{RequestError, text::printable};

pub(crate) fn explain(error: &(dyn Error + 'static)) -> RequestError {
    let mut current = error;
    loop {
        if let Some(tls) = current.downcast_ref::<rustls::Error>() {
            return RequestError::Tls(tls_cause(tls));
        }
        if let Some(cause) = transport_cause(current) {
            return RequestError::Unreachable(cause.to_owned());
        }
        // The `source` of an `io::Error` skips the error that it wraps.
        let wrapped = current.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        match wrapped.map(|inner| inner as &(dyn Error + 'static)).or_else(|| current.source()) {
            Some(next) => current = next,
            None => return RequestError::Unreachable(printable(&current.to_string(), 200)),
        }
    }
}

pub(crate) const CLOSED: &str = "the connection was lost";

fn transport_cause(error: &(dyn Error + 'static)) -> Option<&'static str> {
    if let Some(error) = error.downcast_ref::<hyper::Error>() {
        if error.is_timeout() {
            return Some("the server stopped answering pings");
        }
        return (error.is_canceled() || error.is_closed() || error.is_incomplete_message()).then_some(CLOSED);
    }
    if let Some(error) = error.downcast_ref::<h2::Error>() {
        // A reply under way is not told whether the server hung up or missed a ping.
        return Some(if error.is_reset() { "the server broke off the request" } else { CLOSED });
    }
    use io::ErrorKind::*;
    match error.downcast_ref::<io::Error>()?.kind() {
        ConnectionRefused => Some("connection refused"),
        ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof | NotConnected => Some(CLOSED),
        HostUnreachable | NetworkUnreachable => Some("no route to the server"),
        TimedOut => Some("the connection timed out"),
        _ => None,
    }
}

fn tls_cause(error: &rustls::Error) -> String {
    use CertificateError::*;
    match error {
        // A bad signature is what another authority of the same name looks like, and most are named "kubernetes".
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
            "certificate signed by unknown authority; check the kubeconfig's certificate-authority".into()
        }
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "the server's certificate has expired".into()
        }
        rustls::Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "the server's certificate is not valid yet; check the clocks".into()
        }
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "the server's certificate is for another name; check the kubeconfig's server and tls-server-name".into()
        }
        rustls::Error::InvalidMessage(_) => "the server does not speak TLS; check its port and scheme".into(),
        other => printable(&other.to_string(), 200),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tls_error_is_found_inside_io_errors() {
        let tls = rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer);
        let error = explain(&io::Error::other(io::Error::new(io::ErrorKind::InvalidData, tls)));
        assert!(matches!(error, RequestError::Tls(cause) if cause.contains("unknown authority")));
    }

    #[test]
    fn every_way_of_losing_a_connection_reads_the_same() {
        for kind in [io::ErrorKind::ConnectionReset, io::ErrorKind::BrokenPipe, io::ErrorKind::UnexpectedEof] {
            assert_eq!(explain(&io::Error::new(kind, "127.0.0.1:54321")).to_string(), CLOSED);
        }
    }
}
