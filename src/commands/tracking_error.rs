//! Why CLIENT TRACKING or CLIENT CACHING is refused.

use super::CommandError;

#[derive(Debug, thiserror::Error)]
pub enum TrackingError {
    #[error("A client can only redirect to a single other client")]
    TwoRedirects,
    #[error("The client ID you want redirect to does not exist")]
    NoSuchTarget,
    #[error("PREFIX option requires BCAST mode to be enabled")]
    PrefixWithoutBroadcast,
    #[error(
        "You can't switch {0} before disabling tracking for this client, and then re-enabling it \
         with a different mode."
    )]
    Switch(&'static str),
    #[error("OPTIN and OPTOUT are not compatible with BCAST")]
    OptionsWithBroadcast,
    #[error("You can't specify both OPTIN mode and OPTOUT mode")]
    OptInWithOptOut,
    #[error(
        "Prefix '{0}' overlaps with {1} prefix '{2}'. Prefixes for a single client must not overlap."
    )]
    Overlap(Box<str>, &'static str, Box<str>),
    #[error(
        "CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT \
         mode enabled"
    )]
    NotTracking,
    #[error("CLIENT CACHING {0} is only valid when tracking is enabled in {1} mode.")]
    Caching(&'static str, &'static str),
}

impl From<TrackingError> for CommandError {
    fn from(error: TrackingError) -> Self {
        Self::Tracking(error.into())
    }
}
