//! The spelling of Python's `json.dumps` and `repr`.

use super::{Json, Number};

pub(super) fn value(json: &Json, depth: usize, limit: usize, out: &mut String) {
    match json {
        Json::Null => out.push_str("null"),
        Json::Bool(true) => out.push_str("true"),
        Json::Bool(false) => out.push_str("false"),
        Json::Number(Number { text, .. }) => out.push_str(text),
        Json::String(text) => string(text, out),
        Json::Array(items) => {
            container(['[', ']'], items.iter().map(|v| (None, v)), depth, limit, out)
        }
        Json::Object(members) => {
            container(['{', '}'], members.iter().map(|(k, v)| (Some(k), v)), depth, limit, out);
        }
    }
}

pub(super) fn verbatim(json: &Json, out: &mut String) {
    match json {
        Json::Number(Number { source: Some(source), .. }) => out.push_str(source),
        Json::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                verbatim(item, out);
            }
            out.push(']');
        }
        Json::Object(members) => {
            out.push('{');
            for (index, (key, member)) in members.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                string(key, out);
                out.push(':');
                verbatim(member, out);
            }
            out.push('}');
        }
        plain => value(plain, 0, usize::MAX, out),
    }
}

fn container<'a>(
    [open, close]: [char; 2],
    entries: impl ExactSizeIterator<Item = (Option<&'a String>, &'a Json)>,
    depth: usize,
    limit: usize,
    out: &mut String,
) {
    let new_line = |depth: usize, out: &mut String| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth));
    };
    let count = entries.len();
    out.push(open);
    for (index, (key, entry)) in entries.enumerate() {
        new_line(depth + 1, out);
        if let Some(key) = key {
            string(key, out);
            out.push_str(": ");
        }
        value(entry, depth + 1, limit, out);
        if out.len() > limit {
            return;
        }
        if index + 1 < count {
            out.push(',');
        } else {
            new_line(depth, out);
        }
    }
    out.push(close);
}

/// serde_json escapes the same characters as Python, in the same way.
fn string(text: &str, out: &mut String) {
    out.push_str(&serde_json::Value::from(text).to_string());
}

/// The shortest digits that read back as `number`: positional from 1e-4 up to 1e16, else scientific.
pub(super) fn float(number: f64) -> String {
    if number.is_nan() {
        return "NaN".to_owned();
    }
    let sign = if number.is_sign_negative() { "-" } else { "" };
    if number.is_infinite() {
        return format!("{sign}Infinity");
    }
    let (digits, exponent) = shortest_digits(number.abs());
    let (first, rest) = digits.split_at(1);
    let magnitude = exponent.unsigned_abs() as usize;
    match exponent {
        -4..0 => format!("{sign}0.{}{digits}", "0".repeat(magnitude - 1)),
        0..16 if rest.len() <= magnitude => format!("{sign}{first}{rest:0<magnitude$}.0"),
        0..16 => format!("{sign}{first}{}.{}", &rest[..magnitude], &rest[magnitude..]),
        _ if rest.is_empty() => format!("{sign}{first}e{exponent:+03}"),
        _ => format!("{sign}{first}.{rest}e{exponent:+03}"),
    }
}

/// Significant digits, and the power of ten of the first.
fn shortest_digits(number: f64) -> (String, i32) {
    let shortest = format!("{number:e}");
    // Of two equally short spellings that are equally near, Rust takes the upper and Python the
    // even one. Formatting to a given precision rounds to even.
    let precision = shortest.find('e').unwrap_or(0).saturating_sub(2);
    let even = format!("{number:.precision$e}");
    let text = if even.parse() == Ok(number) { even } else { shortest };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.replace('.', ""), exponent.parse().unwrap_or(0))
}
