//! SORT, with its source and the keys that its patterns name swapped before each.

use crate::support::in_both_modes;

#[test]
fn elements_sort_as_numbers_or_as_text() {
    in_both_modes("", |server| {
        server.client().script(
            "RPUSH l 10 -1.5 2 -inf 1e1 -20 => :6
             SORT l => [-inf -20 -1.5 2 10 1e1]
             SORT l DESC LIMIT 1 3 => [10 2 -1.5]
             SORT_RO l ALPHA LIMIT -1 -1 => [-1.5 -20 -inf 10 1e1 2]
             SORT l LIMIT 6 1 => []
             SORT l BY nosort DESC LIMIT 1 2 => [1e1 -inf]
             SORT_RO l STORE out => -ERR syntax error
             ZADD z 1 same-prefix-b 2 same-prefix-a => :2
             SORT z => -ERR One or more scores can't be converted into double
             SORT z ALPHA => [same-prefix-a same-prefix-b]
             SORT z BY nosort => [same-prefix-b same-prefix-a]",
        );
    });
}

#[test]
fn patterns_lead_to_strings_and_fields() {
    in_both_modes("", |server| {
        server.client().script(
            "SADD s c a b => :3
             MSET w:a 2 w:b -1 out old => +OK
             HSET h:a name z => :1
             HSET h:c name y => :1
             SORT s BY w:* => [b c a]
             SORT s BY h:*->name ALPHA GET # GET w:* GET h:* => [b -1 nil c nil nil a 2 nil]
             SORT s BY nosort GET h:*->name STORE out => :3
             LRANGE out 0 -1 => [z  y]
             SORT w:a => -WRONGTYPE Operation against a key holding the wrong kind of value
             SORT none STORE out => :0
             EXISTS out => :0",
        );
    });
}

#[test]
fn texts_with_one_head_sort_by_their_ends_whether_or_not_some_are_in_parts() {
    in_both_modes("", |server| {
        let mut client = server.client();
        let text = |(letter, length): (&str, usize)| "x".repeat(5000) + &letter.repeat(length);
        let mut texts = Vec::new();
        for next in [("d", 100), ("b", 9000), ("c", 70_000), ("a", 70_000), ("e", 10)] {
            texts.push(text(next));
            client.run(&format!("RPUSH list {}", text(next)));
            texts.sort();
            let sorted = client.run("SORT list ALPHA");
            assert!(Vec::from_iter(sorted.items().iter().map(|it| it.text())) == texts);
        }
    });
}
