//! `to_char` of numbers, and `to_number`.

use bigdecimal::{BigDecimal, Signed};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::overloads::{Overload, strict};
use super::time_format::ordinal_suffix;
use crate::values::{Value, decimal};

/// A longer one comes before any that it starts with.
const MARKS: [&str; 19] =
    ["EEEE", "FM", "MI", "PL", "PR", "RN", "SG", "SP", "TH", "9", "0", ".", ",", "D", "G", "L", "S", "V", "B"];

pub fn overloads() -> Vec<Overload> {
    vec![
        strict("to_char(int, text) -> text", to_char),
        strict("to_char(numeric, text) -> text", to_char),
        strict("to_char(double, text) -> text", to_char),
        strict("to_number(text, text) -> numeric", to_number),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Piece<'a> {
    /// One of [`MARKS`], and how it was written.
    Mark(&'static str, &'a str),
    Letter(char),
}

struct Template<'a> {
    pieces: Vec<Piece<'a>>,
    /// `9`, `0` and `.`, in their order.
    places: Vec<&'static str>,
    /// How many of them come before the point.
    whole: usize,
    /// How many digits follow `V`.
    shift: usize,
}

impl<'a> Template<'a> {
    fn parse(mut rest: &'a str) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut is_quoted = false;
        while let Some(next) = rest.chars().next() {
            let starts_with = |mark: &&str| rest.starts_with(mark) || rest.starts_with(&mark.to_ascii_lowercase());
            let mark = MARKS.into_iter().find(starts_with).filter(|_| !is_quoted);
            let written;
            (written, rest) = rest.split_at(mark.map_or(next.len_utf8(), str::len));
            match mark {
                Some("RN" | "SP" | "B") => {
                    return exec_err!("a template of a number cannot have {written}; put text in double quotes");
                }
                Some("D") => pieces.push(Piece::Mark(".", written)),
                Some("G") => pieces.push(Piece::Mark(",", written)),
                Some(mark) => pieces.push(Piece::Mark(mark, written)),
                None if next == '"' => is_quoted = !is_quoted,
                None => pieces.push(Piece::Letter(next)),
            }
        }
        let marks =
            || pieces.iter().filter_map(|piece| if let Piece::Mark(mark, _) = piece { Some(*mark) } else { None });
        let places: Vec<_> = marks().filter(|mark| ["9", "0", "."].contains(mark)).collect();
        if marks().filter(|mark| [".", "V"].contains(mark)).count() > 1 {
            return exec_err!("a template of a number has one decimal point at most");
        }
        let whole = places.iter().take_while(|mark| **mark != ".").count();
        let shift = marks().skip_while(|mark| *mark != "V").filter(|mark| ["9", "0"].contains(mark)).count();
        Ok(Self { pieces, places, whole, shift })
    }

    fn has(&self, wanted: &str) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Mark(mark, _) if *mark == wanted))
    }

    fn fraction(&self) -> usize {
        (self.places.len() - self.whole).saturating_sub(1)
    }

    /// The character for each place, or `None` for one that is blank.
    fn cells(&self, digits: &str) -> Vec<Option<char>> {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.len() > self.whole {
            return self.places.iter().map(|place| Some(if *place == "." { '.' } else { '#' })).collect();
        }
        let needed =
            self.places.iter().skip(self.whole + 1).rposition(|place| *place == "0").map_or(0, |last| last + 1);
        let shown = if self.has("FM") { fraction.trim_end_matches('0').len().max(needed) } else { fraction.len() };
        let whole = if whole == "0" && shown > 0 { "" } else { whole };
        let first_zero = self.places.iter().position(|place| *place == "0").unwrap_or(usize::MAX);
        let padding = (0..self.whole.saturating_sub(whole.len())).map(|at| (at >= first_zero).then_some('0'));
        let point = self.has(".").then_some(Some('.'));
        let after = (0..self.fraction()).map(|at| fraction.chars().nth(at).filter(|_| at < shown));
        padding.chain(whole.chars().take(self.whole).map(Some)).chain(point).chain(after).collect()
    }

    /// What stands right before the first digit, and right after the last.
    fn signs(&self, is_negative: bool) -> (&'static str, &'static str) {
        let blank = if self.has("FM") { "" } else { " " };
        let sign = if is_negative { "-" } else { "+" };
        let first = self.pieces.iter().find(|piece| matches!(piece, Piece::Mark("S" | "9" | "0" | ".", _)));
        match () {
            () if self.has("MI") || self.has("SG") => ("", ""),
            () if matches!(first, Some(Piece::Mark("S", _))) => (sign, ""),
            () if self.has("S") => ("", sign),
            () if self.has("PR") => {
                if is_negative {
                    ("<", ">")
                } else {
                    (blank, blank)
                }
            }
            () => (if is_negative { "-" } else { blank }, ""),
        }
    }
}

fn to_char<'a>(a: &[Value]) -> Result<Value<'a>> {
    let template = Template::parse(a[1].text())?;
    let places = template.fraction();
    if template.has("EEEE") {
        return scientific(&a[0], places).map(Value::from);
    }
    let (digits, is_negative) = match &a[0] {
        float @ (Value::Real(_) | Value::Double(_)) => {
            let number = float.double() * 10_f64.powi(template.shift as i32);
            let reliable = if matches!(float, Value::Real(_)) { 6 } else { 15 };
            if !number.is_finite() || places > 0 && format!("{:.0}", number.abs()).len() + places > reliable {
                return exec_err!("to_char cannot write this float to {places} places; cast it to NUMERIC");
            }
            (format!("{:.places$}", number.abs()), number < 0.0)
        }
        exact => {
            let shifted = &*exact.decimal() * BigDecimal::new(1.into(), -(template.shift as i64));
            let number = decimal::round(&shifted, places as i64);
            (number.abs().to_plain_string(), number.is_negative())
        }
    };
    let cells = template.cells(&digits);
    let first = cells.iter().position(Option::is_some);
    let last = cells.iter().rposition(Option::is_some);
    let (before, after) = template.signs(is_negative);
    let blank = if template.has("FM") { "" } else { " " };
    let mut out = String::new();
    let mut at = 0;
    for piece in &template.pieces {
        match *piece {
            Piece::Letter(letter) => out.push(letter),
            Piece::Mark("9" | "0" | ".", _) => {
                out.extend((Some(at) == first).then_some(before));
                out.push_str(&cells[at].map_or(blank.into(), String::from));
                out.extend((Some(at) == last).then_some(after));
                at += 1;
            }
            Piece::Mark(",", _) => out.push_str(if first.is_some_and(|first| first < at) { "," } else { blank }),
            Piece::Mark("L", _) => out.push(' '),
            Piece::Mark("MI", _) => out.push_str(if is_negative { "-" } else { blank }),
            Piece::Mark("PL", _) => out.push_str(if is_negative { blank } else { "+" }),
            Piece::Mark("SG", _) => out.push(if is_negative { '-' } else { '+' }),
            Piece::Mark("TH", written) if !is_negative && !template.has(".") && !cells.contains(&Some('#')) => {
                out.push_str(&ordinal_suffix(&digits, written));
            }
            Piece::Mark(..) => {}
        }
    }
    Ok(out.into())
}

fn scientific(number: &Value, places: usize) -> Result<String> {
    let rounded = match number {
        Value::Decimal(exact) => {
            decimal::to_double(&decimal::round(exact, places as i64 + 1 - decimal::magnitude(exact)))
        }
        other => other.double(),
    };
    let written = format!("{:.*e}", places.min(100), rounded.abs());
    let parts = written.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    let (digits, exponent) = parts.ok_or_else(|| exec_datafusion_err!("to_char cannot write {written}"))?;
    Ok(format!("{}{digits}e{exponent:+03}", if rounded < 0.0 { '-' } else { ' ' }))
}

/// Refuses a text with more digits than its template, where PostgreSQL would drop some.
fn to_number<'a>(a: &[Value]) -> Result<Value<'a>> {
    let text = a[0].text();
    let template = Template::parse(a[1].text())?;
    let mismatch = || exec_datafusion_err!("'{text}' does not match the template '{}'", a[1].text());
    let is_data = |letter: char| letter.is_ascii_digit() || ".,+-".contains(letter);
    let mut rest = text.chars().peekable();
    let mut digits = String::new();
    let mut is_negative = false;
    for piece in &template.pieces {
        match piece {
            Piece::Mark("9" | "0" | ".", _) => {
                rest.next_if_eq(&' ');
                let sign = rest
                    .next_if(|next| digits.is_empty() && ("+-".contains(*next) || *next == '<' && template.has("PR")));
                is_negative |= sign.is_some_and(|sign| sign != '+');
                digits.extend(rest.next().filter(|next| next.is_ascii_digit() || *next == '.' && template.has(".")));
                let is_last = !digits.is_empty() && (template.has("S") || template.has("MI") || template.has("SG"));
                is_negative |= rest.next_if(|next| is_last && "+-".contains(*next)) == Some('-');
            }
            Piece::Mark(",", _) => drop(rest.next_if_eq(&',')),
            Piece::Mark("MI" | "PL" | "SG", _) => {
                is_negative |= rest.next_if(|next| "+- ".contains(*next)) == Some('-')
            }
            Piece::Letter(_) => drop(rest.next()),
            Piece::Mark("L", _) => drop(rest.next_if(|next| !is_data(*next))),
            Piece::Mark("TH", _) => (0..2).for_each(|_| _ = rest.next_if(|next| !is_data(*next))),
            Piece::Mark("V" | "EEEE", _) => {
                return exec_err!("to_number cannot read V or EEEE; cast the text to NUMERIC");
            }
            Piece::Mark(..) => {}
        }
    }
    if !digits.contains('.') && rest.peek().is_some_and(char::is_ascii_digit) {
        return Err(mismatch());
    }
    let number = decimal::parse(&format!("0{digits}")).filter(|_| !digits.is_empty()).ok_or_else(mismatch)?;
    let number = decimal::rounded(&number, template.fraction() as i64, bigdecimal::RoundingMode::Down);
    Ok(if is_negative { -number } else { number }.into())
}
