//! Reads a row's usage text into the tree from which clients draw their hints.
//!
//! `WORD` is literal and `word` a placeholder; `[a]` is optional, `<a>` a group, `a | b` a choice,
//! and `...` repeats the group that it ends.

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// Nothing follows the token.
    Bare,
    Placeholder(&'static str),
    Sequence(Vec<Argument>),
    Choice(Vec<Argument>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub token: Option<&'static str>,
    pub form: Form,
    pub is_optional: bool,
    pub repeats: bool,
}

impl From<Form> for Argument {
    fn from(form: Form) -> Self {
        Self { token: None, form, is_optional: false, repeats: false }
    }
}

pub fn parse(mut usage: &'static str) -> Vec<Argument> {
    parse_group(&mut usage).0
}

fn next_word(text: &mut &'static str) -> &'static str {
    let rest = text.trim_start();
    let end = rest.find([' ', '[', ']', '<', '>', '|']).map_or(rest.len(), |end| end.max(1));
    *text = &rest[end..];
    &rest[..end]
}

/// Reads up to a closing bracket. Also returns whether the group repeats.
fn parse_group(text: &mut &'static str) -> (Vec<Argument>, bool) {
    let (mut choices, mut sequence, mut repeats) = (Vec::new(), Vec::new(), false);
    loop {
        match next_word(text) {
            "" | "]" | ">" => break,
            "..." => repeats = true,
            "|" => choices.push(join(std::mem::take(&mut sequence))),
            bracket @ ("[" | "<") => {
                let (group, repeats) = parse_group(text);
                if let (true, [only], Some(last)) = (repeats, &group[..], sequence.last_mut())
                    && only.token.is_none()
                    && only.form == last.form
                {
                    // In `WEIGHTS weight [weight ...]` the token does not repeat.
                    last.repeats = true;
                    continue;
                }
                // `field value [field value ...]` is one argument that must come at least once.
                let restates = repeats && sequence.ends_with(&group);
                if restates {
                    sequence.truncate(sequence.len() - group.len());
                }
                let is_optional = bracket == "[" && !restates;
                let group = match join(group) {
                    // The token would otherwise be shown once, however often the rest repeats.
                    group if repeats && group.token.is_some() => Form::Sequence(vec![group]).into(),
                    group => group,
                };
                sequence.push(Argument { is_optional, repeats: repeats || group.repeats, ..group });
            }
            word if word.contains(char::is_lowercase) => match sequence.last_mut() {
                Some(last) if last.form == Form::Bare && !last.is_optional => {
                    last.form = Form::Placeholder(word);
                }
                _ => sequence.push(Form::Placeholder(word).into()),
            },
            token => sequence.push(Argument { token: Some(token), ..Form::Bare.into() }),
        }
    }
    if !choices.is_empty() {
        choices.push(join(sequence));
        sequence = vec![Form::Choice(choices).into()];
    }
    (sequence, repeats)
}

fn join(sequence: Vec<Argument>) -> Argument {
    match <[_; 1]>::try_from(sequence) {
        Ok([only]) => only,
        Err(sequence) => Form::Sequence(sequence).into(),
    }
}
