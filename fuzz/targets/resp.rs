//! How input is cut into packets changes neither the requests in it nor whether it is refused.
#![no_main]

use pagedis::resp::{Inbox, RequestLimits};

type Requests = Vec<Vec<Vec<u8>>>;

fn parse(input: &[u8], packet_bytes: usize, authenticated: bool) -> (Requests, bool) {
    let limits = RequestLimits { longest_argument: 1 << 20, authenticated };
    let (mut inbox, mut requests) = (Inbox::default(), Requests::new());
    for packet in input.chunks(packet_bytes) {
        inbox.room().extend_from_slice(packet);
        loop {
            match inbox.parse(3, limits) {
                Ok(0) => break,
                Ok(ready) => {
                    requests.extend(
                        inbox.requests().map(|words| words.iter().map(Vec::from).collect()),
                    );
                    inbox.consume(ready);
                }
                Err(_) => return (requests, false),
            }
        }
        inbox.shrink(0);
    }
    (requests, true)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, input)) = input.split_first() else { return };
    let (packet_bytes, authenticated) = (usize::from(choice / 2) + 1, choice % 2 == 0);
    assert_eq!(parse(input, packet_bytes, authenticated), parse(input, usize::MAX, authenticated));
});
