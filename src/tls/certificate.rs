//! The fields of an X.509 certificate that rustls does not hand out.

use std::ops::RangeInclusive;
use std::time::Duration;

use pkcs8::ObjectIdentifier;
use pkcs8::der::asn1::{AnyRef, BitStringRef, GeneralizedTime, UtcTime};
use pkcs8::der::{self, Decode, Reader, SliceReader, Tag, Tagged};
use rustls::CertificateError;
use rustls::pki_types::SubjectPublicKeyInfoDer;

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

/// Names and the algorithm are the contents of their DER sequences, as rustls keeps them.
pub struct Certificate<'a> {
    /// Version 1 has no extensions: no alternative names, and no limits on its use.
    pub is_version_1: bool,
    pub issuer: &'a [u8],
    subject: &'a [u8],
    /// Since the Unix epoch.
    pub valid: RangeInclusive<Duration>,
    pub public_key: SubjectPublicKeyInfoDer<'a>,
    /// The bytes that the issuer signed.
    pub signed: &'a [u8],
    pub signature_algorithm: &'a [u8],
    pub signature: &'a [u8],
}

impl<'a> Certificate<'a> {
    /// Checks nothing but the encoding.
    pub fn parse(der: &'a [u8]) -> Result<Self, rustls::Error> {
        Self::decode(der).map_err(|_| CertificateError::BadEncoding.into())
    }

    /// The layout is that of RFC 5280, section 4.1.
    fn decode(der: &'a [u8]) -> der::Result<Self> {
        let mut outer = SliceReader::new(AnyRef::from_der(der)?.value())?;
        let signed = outer.tlv_bytes()?;
        let signature_algorithm = contents(&mut outer)?;
        let signature = BitStringRef::decode(&mut outer)?.raw_bytes();

        let mut fields = SliceReader::new(AnyRef::from_der(signed)?.value())?;
        // Version 1 is the default, so such a certificate starts with its serial number.
        let is_version_1 = AnyRef::decode(&mut fields)?.tag() == Tag::Integer;
        if !is_version_1 {
            let _serial_number = contents(&mut fields)?;
        }
        let _algorithm_again = contents(&mut fields)?;
        let issuer = contents(&mut fields)?;
        let mut times = SliceReader::new(contents(&mut fields)?)?;
        let valid = time(&mut times)?..=time(&mut times)?;
        let subject = contents(&mut fields)?;
        let public_key = fields.tlv_bytes()?.into();
        Ok(Self {
            is_version_1,
            issuer,
            subject,
            valid,
            public_key,
            signed,
            signature_algorithm,
            signature,
        })
    }

    pub fn common_name(&self) -> Option<&'a [u8]> {
        let mut sets = SliceReader::new(self.subject).ok()?;
        while let Ok(set) = contents(&mut sets) {
            let mut attributes = SliceReader::new(set).ok()?;
            while let Ok(attribute) = contents(&mut attributes) {
                let mut pair = SliceReader::new(attribute).ok()?;
                if ObjectIdentifier::decode(&mut pair).is_ok_and(|kind| kind == COMMON_NAME) {
                    return contents(&mut pair).ok();
                }
            }
        }
        None
    }
}

fn contents<'a>(reader: &mut SliceReader<'a>) -> der::Result<&'a [u8]> {
    AnyRef::decode(reader).map(AnyRef::value)
}

fn time(reader: &mut SliceReader<'_>) -> der::Result<Duration> {
    let time = AnyRef::decode(reader)?;
    Ok(match time.tag() {
        Tag::UtcTime => time.decode_as::<UtcTime>()?.to_unix_duration(),
        _ => time.decode_as::<GeneralizedTime>()?.to_unix_duration(),
    })
}
