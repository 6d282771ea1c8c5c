//! When a credential says that it runs out. Nothing here verifies it: that is the server's job.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{Timestamp, civil::DateTime, tz::Offset};

use crate::x509::{self, elements};

/// From when and until when a credential is good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Validity {
    pub from: Option<Timestamp>,
    pub until: Timestamp,
}

/// The `iat` and `exp` claims of a JWT.
pub(super) fn of_token(token: &str) -> Option<Validity> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    let time = |claim| Timestamp::from_second(claims.get(claim)?.as_f64()? as i64).ok();
    Some(Validity { from: time("iat"), until: time("exp")? })
}

const UTC_TIME: u8 = 0x17;

/// The validity of a DER certificate.
pub(super) fn of_certificate(der: &[u8]) -> Option<Validity> {
    let mut times = elements(x509::validity(der)?).map(|(tag, time)| der_time(tag, time));
    Some(Validity { from: times.next()?, until: times.next()?? })
}

fn der_time(tag: u8, time: &[u8]) -> Option<Timestamp> {
    // `strptime` would pass over spaces, and take one digit for two.
    let digits = if tag == UTC_TIME { 12 } else { 14 };
    let is_whole = |time: &&str| time.bytes().take_while(u8::is_ascii_digit).count() == digits;
    let time = str::from_utf8(time).ok().filter(is_whole)?;
    let century = match tag {
        UTC_TIME if time < "50" => "20",
        UTC_TIME => "19",
        _ => "",
    };
    Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{time}")).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_a_certificates_time_are_read_and_a_cut_certificate_is_not() {
        for year in [1999, 2031, 2049, 2050, 2126] {
            let mut params = rcgen::CertificateParams::default();
            params.not_after = rcgen::date_time_ymd(year, 3, 4);
            let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
            let der = certificate.der();
            assert_eq!(of_certificate(der).unwrap().until.to_string(), format!("{year}-03-04T00:00:00Z"));
            assert!((0..der.len()).all(|cut| of_certificate(&der[..cut]).is_none()));
        }
    }

    #[test]
    fn a_time_has_all_of_its_digits() {
        assert_eq!([der_time(0x18, b"20600304050\t07Z"), der_time(UTC_TIME, b"25010203045Z")], [None; 2]);
    }

    #[test]
    fn only_a_jwt_with_a_sane_exp_expires() {
        let jwt = |claims: &str| of_token(&format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims)));
        assert_eq!(jwt(r#"{"exp": 1900000000}"#).map(|valid| valid.until.as_second()), Some(1_900_000_000));
        assert_eq!([jwt("{}"), jwt(r#"{"exp": 1e300}"#), jwt("[]"), of_token("abcdef.0123456789")], [None; 4]);
    }
}
