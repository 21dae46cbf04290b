//! What the values of one field look like, apart from whether a type takes them.

use std::ops::Range;

use brackish_schemas::decode::{CURRENCIES, is_null};

/// The years 2000 to 2099 in Unix seconds.
const RECENT: Range<f64> = 946_684_800.0..4_102_444_800.0;
const SHOWN_CHARS: usize = 40;

/// Whether a test holds for some of the values, and whether it fails for some.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub some: bool,
    some_not: bool,
}

impl Seen {
    fn note(&mut self, holds: bool) {
        self.some = self.some || holds;
        self.some_not = self.some_not || !holds;
    }

    pub fn all(self) -> bool {
        !self.some_not
    }
}

/// The digits that follow the last point, or the last comma.
#[derive(Clone, Copy, Default)]
pub struct Decimals {
    pub most: usize,
    pub are_two: Seen,
}

#[derive(Default)]
pub struct Evidence {
    /// The values that are not null.
    pub count: usize,
    /// In JSON, whose writer thereby said that it is text.
    pub quoted: Seen,
    /// In JSON, where a point is always a decimal one.
    pub unquoted: Seen,
    pub not_finite: Seen,
    /// It would lose something as a number: `01234`, `+4712345678`, `12E3`.
    pub code: Seen,
    pub number: Seen,
    pub integer: Seen,
    pub exponent: Seen,
    pub point: Seen,
    pub comma: Seen,
    pub colon: Seen,
    pub true_or_false: Seen,
    pub recent_unix_time: Seen,
    pub eight_digits: Seen,
    pub fourteen_digits: Seen,
    /// It begins as `14/03/2025` and `3.14.2025` do.
    pub day_or_month_first: Seen,
    pub object_or_list: Seen,
    pub object_inside: Seen,
    pub text_inside: Seen,
    pub currency: Option<char>,
    pub after_point: Decimals,
    pub after_comma: Decimals,
    pub most_digits: usize,
    /// A `DOUBLE` would change it.
    pub too_precise: Seen,
    /// How many values begin as no number or time does, and the start of the first.
    wordy: usize,
    first_wordy: String,
}

/// A value's text without its quotes. Escapes stay, since no number or time has any.
pub fn content(json: &str) -> &str {
    json.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(json).trim()
}

impl Evidence {
    /// A value that begins with no digit, if most do.
    pub fn odd_one_out(&self) -> Option<&str> {
        (self.wordy > 0 && 2 * self.wordy < self.count).then_some(&self.first_wordy)
    }

    pub fn see(&mut self, json: &str, is_cell: bool) {
        let text = content(json);
        let is_string = json.starts_with('"');
        if is_null(text) {
            return;
        }
        self.count += 1;
        self.quoted.note(is_string && !is_cell);
        let number = text.parse::<f64>().ok();
        self.unquoted.note(!is_string);
        self.not_finite.note(number.is_some_and(|number| !number.is_finite()));
        let has_exponent = number.is_some() && text.contains(['e', 'E']);
        let has_prefix = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
        self.code.note(has_prefix || is_string && has_exponent && !text.contains(['.', '-', '+']));
        self.number.note(number.is_some());
        self.integer.note(text.parse::<i64>().is_ok());
        self.exponent.note(has_exponent);
        self.colon.note(text.contains(':'));
        self.true_or_false.note(text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false"));
        let is_recent = |number: f64| [1.0, 1e3, 1e6, 1e9].iter().any(|unit| RECENT.contains(&(number / unit)));
        self.recent_unix_time.note(number.is_some_and(is_recent));
        let leading = text.bytes().take_while(u8::is_ascii_digit).count();
        if leading == 0 && number.is_none() {
            if self.wordy == 0 {
                self.first_wordy = text.chars().take(SHOWN_CHARS).collect();
            }
            self.wordy += 1;
        }
        self.eight_digits.note(leading == 8 && text.len() == 8);
        self.fourteen_digits.note(leading == 14 && text.len() == 14);
        self.day_or_month_first.note((1..=2).contains(&leading) && text[leading..].starts_with(['/', '.', '-']));
        self.object_or_list.note(text.starts_with(['{', '[']));
        self.object_inside.note(text.contains('{'));
        self.text_inside.note(text.contains('"'));
        self.currency = self.currency.or_else(|| text.chars().find(|symbol| CURRENCIES.contains(symbol)));

        let marks = [('.', &mut self.point, &mut self.after_point), (',', &mut self.comma, &mut self.after_comma)];
        for (mark, seen, decimals) in marks {
            let after = text.rsplit_once(mark).map(|(_, after)| after.bytes().take_while(u8::is_ascii_digit).count());
            seen.note(after.is_some());
            decimals.most = decimals.most.max(after.unwrap_or(0));
            decimals.are_two.note(after == Some(2));
        }
        let digits = || text.bytes().filter(u8::is_ascii_digit);
        self.most_digits = self.most_digits.max(digits().count());
        // Programs print a float with up to 17 digits. From 16 on, not every whole number is one.
        let significant = digits().skip_while(|digit| *digit == b'0').count();
        self.too_precise.note(!has_exponent && significant > if text.contains(['.', ',']) { 17 } else { 15 });
    }
}
