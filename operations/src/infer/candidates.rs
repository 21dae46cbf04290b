//! The ways to read a field, and the choice among those that all its values fit.

use arrow::datatypes::DataType;
use brackish_schemas::decode::{self, fold_name};
use brackish_schemas::{Column, ColumnType, Notation};

use super::Guess;
use super::evidence::{Evidence, content};

const MAX_PRECISION: usize = 38;
const MAX_MONEY_DECIMALS: usize = 4;
/// A date has as many. A line of a log has more.
const MOST_DIGITS_IN_A_HEADING: usize = 8;
const MONEY_WORDS: &str =
    "amount balance cost discount fare fee paid payment price revenue salary subtotal tax tip total";
const TIME_WORDS: &str = "at created date datetime day epoch modified time timestamp ts updated";
const CLOCKS: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Point,
    Comma,
}

#[derive(Clone, PartialEq)]
enum Candidate {
    Integer,
    /// With its decimal mark.
    Number {
        mark: Mark,
        thousands: Option<char>,
    },
    Boolean,
    /// A time or a date that needs no format.
    Plain(ColumnType),
    Formatted(String),
    UnixTime,
    CompactDate,
    CompactTime,
    List(ColumnType),
    Json,
}

impl Candidate {
    /// In the order of preference.
    fn all() -> Vec<Self> {
        let mut all = vec![Self::Integer];
        for (mark, other) in [(Mark::Point, ','), (Mark::Comma, '.')] {
            all.extend([None, Some(other), Some(' '), Some('\'')].map(|thousands| Self::Number { mark, thousands }));
        }
        for date in ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d-%m-%Y", "%m-%d-%Y"] {
            all.extend(CLOCKS.map(|clock| Self::Formatted(format!("{date}{clock}"))));
        }
        all.extend([Self::Boolean, Self::Plain(ColumnType::Date), Self::Plain(ColumnType::Timestamp)]);
        all.extend([Self::CompactDate, Self::CompactTime, Self::UnixTime]);
        all.extend([ColumnType::BigInt, ColumnType::Double, ColumnType::Text].map(Self::List));
        all.push(Self::Json);
        all
    }

    /// The decoder takes more than a writer can have meant. Once this is false, further values do not make it true.
    fn is_plausible(&self, values: &Evidence) -> bool {
        let may_be_number = !values.quoted.some && !values.code.some;
        match self {
            Self::Integer => may_be_number && !values.point.some,
            Self::Number { mark: Mark::Point, thousands: None } => may_be_number,
            Self::Number { .. } => may_be_number && !values.unquoted.some,
            Self::Boolean => !values.quoted.some,
            Self::Plain(ColumnType::Date) => !values.number.some && !values.colon.some,
            Self::Plain(_) => !values.number.some,
            Self::Formatted(_) => values.day_or_month_first.all(),
            Self::UnixTime => values.recent_unix_time.all(),
            Self::CompactDate => values.eight_digits.all(),
            Self::CompactTime => values.fourteen_digits.all(),
            Self::List(ColumnType::BigInt) => !values.point.some && !values.text_inside.some,
            Self::List(ColumnType::Double) => !values.text_inside.some,
            Self::List(_) => !values.object_inside.some,
            Self::Json => values.object_or_list.all(),
        }
    }

    /// It need not be tried on the values so far.
    fn surely_fits(&self, values: &Evidence) -> bool {
        values.count == 0 || values.integer.all() && matches!(self, Self::Integer | Self::Number { .. })
    }

    fn column(&self, field: &str, values: &Evidence) -> Column {
        let of = |kind| Column::new(field, kind);
        let formatted = |kind, format: &str| Column { format: Some(format.to_owned()), ..of(kind) };
        match self {
            Self::Integer => of(ColumnType::BigInt),
            Self::Number { mark, thousands } => {
                let currency = values.currency.map(String::from);
                let notation = Notation { decimal_comma: *mark == Mark::Comma, thousands: *thousands, currency };
                Column { notation, ..of(ColumnType::Double) }
            }
            Self::Boolean => of(ColumnType::Boolean),
            Self::Plain(kind) => of(kind.clone()),
            Self::Formatted(format) if format.contains(':') => formatted(ColumnType::Timestamp, format),
            Self::Formatted(format) => formatted(ColumnType::Date, format),
            Self::UnixTime => of(ColumnType::Timestamp),
            Self::CompactDate => of(ColumnType::Date),
            Self::CompactTime => formatted(ColumnType::Timestamp, "%Y%m%d%H%M%S"),
            Self::List(item) => of(ColumnType::List(Box::new(item.clone()))),
            Self::Json => of(ColumnType::Json),
        }
    }
}

pub struct Field {
    name: String,
    values: Evidence,
    has_own_name: bool,
    /// What a Parquet or Avro file says that its numbers are.
    stored: Option<ColumnType>,
    candidates: Vec<Candidate>,
}

impl Field {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            values: Evidence::default(),
            has_own_name: false,
            stored: None,
            candidates: Candidate::all(),
        }
    }

    pub fn see(&mut self, json: &str, is_cell: bool) {
        self.has_own_name |= content(json) == self.name;
        self.values.see(json, is_cell);
    }

    pub fn note_stored_type(&mut self, stored: &DataType) {
        self.stored = match *stored {
            DataType::Decimal32(precision, scale @ 0..)
            | DataType::Decimal64(precision, scale @ 0..)
            | DataType::Decimal128(precision, scale @ 0..) => Some(ColumnType::Decimal { precision, scale }),
            _ => stored.is_floating().then_some(ColumnType::Double),
        };
    }

    pub fn columns_to_try(&mut self) -> Vec<Column> {
        self.candidates.retain(|candidate| candidate.is_plausible(&self.values));
        let candidates = self.candidates.iter().filter(|candidate| !candidate.surely_fits(&self.values));
        candidates.map(|candidate| candidate.column(&self.name, &self.values)).collect()
    }

    /// Takes an item for each of [`Self::columns_to_try`].
    pub fn rule_out(&mut self, has_refused: &mut impl Iterator<Item = bool>) {
        self.candidates.retain(|candidate| candidate.surely_fits(&self.values) || has_refused.next() == Some(false));
    }

    /// Whether its name could be one of its values. Years and the columns' own numbers are common headings.
    pub fn is_named_like_its_values(&self) -> bool {
        let is_heading = self.name.parse().is_ok_and(|number: u32| (1900..2100).contains(&number) || number < 10);
        let Guess { column, .. } = self.choose(None);
        let fits = match column.kind {
            ColumnType::Text => self.name.bytes().filter(u8::is_ascii_digit).count() > MOST_DIGITS_IN_A_HEADING,
            _ => decode::value_of(&self.name, &column).is_some(),
        };
        !is_heading && (fits || self.has_own_name)
    }

    fn has_word(&self, words: &str) -> bool {
        let mut spaced = String::new();
        for (letter, before) in self.name.chars().zip(" ".chars().chain(self.name.chars())) {
            spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some('_').into_iter().chain([letter]));
        }
        fold_name(&spaced).split(|ch: char| !ch.is_alphanumeric()).any(|own| words.split(' ').any(|word| word == own))
    }

    /// The plainest way to read the values as numbers with this decimal mark.
    fn number_with(&self, wanted: Mark) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| matches!(candidate, Candidate::Number { mark, .. } if *mark == wanted))
    }

    /// The decimal mark, if the values are numbers under that one alone.
    fn sure_mark(&self) -> Option<Mark> {
        match (self.number_with(Mark::Point), self.number_with(Mark::Comma)) {
            _ if self.has_word("version") => None,
            (Some(_), None) => Some(Mark::Point),
            (None, Some(_)) => Some(Mark::Comma),
            _ => None,
        }
    }

    fn guess(&self, candidate: &Candidate, doubt: Option<String>) -> Guess {
        Guess { column: candidate.column(&self.name, &self.values), doubt }
    }

    fn text(&self, doubt: Option<String>) -> Guess {
        Guess { column: Column::new(&self.name, ColumnType::Text), doubt }
    }

    /// `usual` is the decimal mark of the file's other columns.
    fn choose(&self, usual: Option<Mark>) -> Guess {
        let as_time = [Candidate::CompactDate, Candidate::CompactTime, Candidate::UnixTime];
        let as_time = as_time.iter().find(|candidate| self.candidates.contains(candidate));
        match as_time {
            _ if self.values.not_finite.some && self.values.number.all() => self.text(Some(
                "it has NaN or an infinity, which DOUBLE refuses; with --keep-bad such rows are set aside".into(),
            )),
            _ if let Some(kind) = &self.stored => Guess { column: Column::new(&self.name, kind.clone()), doubt: None },
            _ if self.values.point.some && !self.values.unquoted.some && self.has_word("version") => self.text(None),
            _ if self.values.count == 0 => self.text(Some("it has no value, so its type is unknown".into())),
            Some(time) if self.has_word(TIME_WORDS) => {
                let doubt = "its numbers are read as Unix times; if they are none, declare a number's type";
                self.guess(time, (*time == Candidate::UnixTime).then(|| doubt.into()))
            }
            Some(time) if !self.has_word("id") => {
                let doubt = format!("if these are times, declare {}", declaration(&self.guess(time, None).column));
                Guess { doubt: Some(doubt), ..self.choose_apart_from_numeric_times(usual) }
            }
            _ => self.choose_apart_from_numeric_times(usual),
        }
    }

    fn choose_apart_from_numeric_times(&self, usual: Option<Mark>) -> Guess {
        let is_usable = |candidate: &&Candidate| match candidate {
            Candidate::Boolean => self.values.true_or_false.some,
            Candidate::UnixTime | Candidate::CompactDate | Candidate::CompactTime => false,
            _ => true,
        };
        match self.candidates.iter().filter(is_usable).collect::<Vec<_>>()[..] {
            [Candidate::Number { .. }, ..] => self.number(usual),
            [Candidate::Formatted(day_first), Candidate::Formatted(month_first), ..] => {
                let kind = if day_first.contains(':') { "TIMESTAMP" } else { "DATE" };
                self.text(Some(format!(
                    "if the day comes first, declare {kind} OPTIONS (format = '{day_first}'), and if the month does, '{month_first}'"
                )))
            }
            [first, ..] => self.guess(first, None),
            [] if self.values.day_or_month_first.all() && !self.values.number.some => self.text(Some(
                "if these are dates, declare DATE or TIMESTAMP with a format, such as OPTIONS (format = '%d/%m/%y')"
                    .into(),
            )),
            [] if self.values.number.all() && self.values.quoted.some && !self.values.code.some => {
                self.text(Some("its numbers are in quotes; to compute with them, declare a number's type".into()))
            }
            [] => self.text(self.values.odd_one_out().map(|odd| {
                format!(
                    "most of its values look like numbers or times, and {odd:?} does not. If that is a row of totals or \
                     units, declare the type and ingest with --keep-bad"
                )
            })),
        }
    }

    fn number(&self, usual: Option<Mark>) -> Guess {
        let read_with = |mark| self.number_with(mark).map(|number| self.exact(number));
        match (read_with(Mark::Point), read_with(Mark::Comma)) {
            (Some(point), Some(comma)) if self.values.point.some || self.values.comma.some => {
                let as_point = declaration(&point);
                let as_comma = declaration(&comma);
                let doubt = format!("if the point marks decimals, it is {as_point}, and if the comma does, {as_comma}");
                match usual {
                    Some(Mark::Comma) => Guess { column: comma, doubt: Some(doubt) },
                    None if self.values.comma.some => self.text(Some(doubt)),
                    _ => Guess { column: point, doubt: Some(doubt) },
                }
            }
            (Some(column), _) | (_, Some(column)) => Guess { column, doubt: None },
            (None, None) => self.text(None),
        }
    }

    /// A type that keeps money, and numbers with more digits than a float has, as they are.
    fn exact(&self, number: &Candidate) -> Column {
        let values = &self.values;
        let column = number.column(&self.name, &self.values);
        let decimals = if column.notation.decimal_comma { values.after_comma } else { values.after_point };
        let is_money = values.currency.is_some()
            || decimals.are_two.all()
            || (1..=MAX_MONEY_DECIMALS).contains(&decimals.most) && self.has_word(MONEY_WORDS);
        let scale = if is_money { decimals.most.max(2) } else { decimals.most };
        let digits = values.most_digits + scale;
        let kind = if values.exponent.some || !is_money && !values.too_precise.some && scale > 0 {
            ColumnType::Double
        } else if digits > MAX_PRECISION {
            return self.text(None).column;
        } else if scale == 0 && digits <= 18 {
            ColumnType::BigInt
        } else {
            ColumnType::Decimal { precision: if digits <= 18 { 18 } else { MAX_PRECISION as u8 }, scale: scale as i8 }
        };
        let has_decimals = kind != ColumnType::BigInt;
        let notation = Notation { decimal_comma: column.notation.decimal_comma && has_decimals, ..column.notation };
        Column { kind, notation, ..column }
    }
}

/// A column is required if it has a value in each of the `rows`.
pub fn choose_all(fields: &[Field], rows: usize) -> Vec<Guess> {
    let marks: Vec<Mark> = fields.iter().filter_map(Field::sure_mark).collect();
    let usual = marks.first().copied().filter(|first| marks.iter().all(|mark| mark == first));
    let choose = |field: &Field| {
        let Guess { column, doubt } = field.choose(usual);
        let required = field.values.count == rows;
        let options = options(&column);
        Guess { column: Column { required, options, ..column }, doubt }
    };
    fields.iter().map(choose).collect()
}

fn options(Column { format, notation, .. }: &Column) -> Vec<(String, String)> {
    let all = [
        ("format", format.clone()),
        ("decimal_separator", notation.decimal_comma.then(|| ",".into())),
        ("thousands_separator", notation.thousands.map(String::from)),
        ("currency", notation.currency.clone()),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn declaration(column: &Column) -> String {
    super::project::type_and_options(&Column { options: options(column), ..column.clone() })
}
