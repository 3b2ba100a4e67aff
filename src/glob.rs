//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.
//!
//! Everything but `*` consumes exactly one byte, so only the latest `*` ever needs to be retried:
//! matching takes at most pattern length × text length steps, and no memory.

/// Whether the whole of `text` matches `pattern`. No pattern is malformed.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_bytes(pattern, text.len(), |index| text.get(index).copied())
}

/// The same for a text of `len` bytes that is not in one piece. It fails if `byte_at` does.
#[inline]
pub fn matches_bytes(pattern: &[u8], len: usize, byte_at: impl FnMut(usize) -> Option<u8>) -> bool {
    matches_folded(pattern, len, byte_at, |byte| byte)
}

/// Like [`matches`], with ASCII capitals equal to their small letters.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    let byte_at = |index| text.get(index).copied();
    matches_folded(pattern, text.len(), byte_at, |byte| byte.to_ascii_lowercase())
}

fn matches_folded(
    mut pattern: &[u8],
    len: usize,
    mut byte_at: impl FnMut(usize) -> Option<u8>,
    fold: impl Fn(u8) -> u8 + Copy,
) -> bool {
    if len == 0 {
        // In Redis `KEYS *` lists the empty key, but `KEYS **` does not.
        return matches!(pattern, [] | [b'*']);
    }
    // The pattern after the latest star, and the next index if that star takes one more byte.
    let (mut retry, mut index) = (None, 0);
    while index < len {
        let Some(byte) = byte_at(index) else { return false };
        (pattern, index) = match pattern {
            [b'*'] => return true,
            [b'*', after_star @ ..] => {
                retry = Some((after_star, index + 1));
                (after_star, index)
            }
            _ => match (consume(pattern, byte, fold), retry) {
                (Some(later_pattern), _) => (later_pattern, index + 1),
                (None, Some((after_star, resumed))) if resumed < len => {
                    retry = Some((after_star, resumed + 1));
                    (after_star, resumed)
                }
                (None, _) => return false,
            },
        };
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of `pattern`, if its first element matches `byte`.
fn consume(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, fold);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    };
    matched.then_some(rest)
}

/// Whether a class holds `byte`, and the pattern after it. An unclosed class runs to the end.
fn search_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (is_member, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', escaped, rest @ ..] => (*escaped == byte, rest),
            [from, b'-', to, rest @ ..] => {
                ((fold(*from.min(to))..=fold(*from.max(to))).contains(&fold(byte)), rest)
            }
            [member, rest @ ..] => (fold(*member) == fold(byte), rest),
        };
        found |= is_member;
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_redis() {
        let cases: &[(&str, &[&str], &[&str])] = &[
            ("", &[""], &["a"]),
            ("*", &["", "abc"], &[]),
            ("**", &["a"], &[""]),
            ("h?llo", &["hello"], &["hllo", "Hello", "hello!"]),
            ("h*l*o", &["hlo", "heelloo"], &["hell", "ho"]),
            ("*ab", &["ab", "aab", "abab"], &["aba", "a"]),
            ("a**", &["a", "ab"], &["b"]),
            ("[ae]x", &["ax", "ex"], &["bx"]),
            ("[^e]", &["a"], &["e", ""]),
            ("[c-a]", &["a", "b", "c"], &["d", "-"]),
            ("[a-]", &["]", "^", "a"], &["-"]),
            ("[]a", &[], &["a", "]a"]),
            ("[^]", &["x"], &[]),
            ("[ab", &["a", "b"], &["[ab"]),
            (r"[\]]", &["]"], &["\\"]),
            (r"\*", &["*"], &["a"]),
            (r"a\", &[r"a\"], &["a"]),
        ];
        for (pattern, hits, misses) in cases {
            for text in *hits {
                assert!(matches(pattern.as_bytes(), text.as_bytes()), "{pattern} on {text}");
            }
            for text in *misses {
                assert!(!matches(pattern.as_bytes(), text.as_bytes()), "{pattern} on {text}");
            }
        }
    }

    #[test]
    fn case_can_be_ignored() {
        assert!(matches_ignoring_case(b"VM-[A-N]*[y]", b"vm-max-memorY"));
        assert!(!matches_ignoring_case(b"VM-[A-N]*", b"vm-pages"));
    }

    #[test]
    fn many_stars_need_neither_a_stack_nor_exponential_time() {
        let mut pattern = b"a*".repeat(100_000);
        let text = vec![b'a'; 200_000];
        assert!(matches(&pattern, &text));
        pattern.push(b'b');
        assert!(!matches(&pattern, &text));
    }
}
