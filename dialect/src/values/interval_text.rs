//! Reading intervals: `1 day 02:00`, `1.5 hours ago`, `2-6` and ISO 8601's `P1DT2H`.

use super::calendar::{DAY, HOUR, MINUTE};
use super::interval::Interval;
use super::time_text::{Scanner, Unit};

impl Interval {
    /// A number with no unit counts `bare`.
    pub fn parse(text: &str, bare: Unit) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        if let Some(period) = text.strip_prefix('p') {
            return iso(period);
        }
        let (text, is_past) = text.strip_suffix("ago").map_or((text.as_str(), false), |rest| (rest, true));
        let mut scanner = Scanner(text.trim_start_matches('@').trim());
        let mut parts = Vec::new();
        while !scanner.0.is_empty() {
            let is_negative = scanner.eat("-");
            scanner.eat("+");
            scanner.skip_spaces();
            let part = part(&mut scanner, bare)?;
            parts.push(if is_negative { part.negated().ok()? } else { part });
            scanner.take_while(|next| next == ',' || next.is_whitespace());
        }
        let sum = parts.iter().skip(1).try_fold(*parts.first()?, |sum, part| sum.plus(*part).ok())?;
        if is_past { sum.negated().ok() } else { Some(sum) }
    }
}

fn number<'a>(scanner: &mut Scanner<'a>) -> &'a str {
    scanner.take_while(|next| next.is_ascii_digit() || next == '.')
}

fn part(scanner: &mut Scanner, bare: Unit) -> Option<Interval> {
    let count = number(scanner);
    if scanner.eat(":") {
        let second = number(scanner);
        let (hours, minutes, seconds) = match scanner.eat(":") {
            true => (count, second, number(scanner)),
            false if second.contains('.') => ("0", count, second),
            false => (count, second, "0"),
        };
        let minutes = counted(minutes, Unit::Minute)?;
        let seconds = counted(seconds, Unit::Second)?;
        let fits = minutes.micros < HOUR && seconds.micros <= MINUTE;
        return counted(hours, Unit::Hour).filter(|_| fits)?.plus(minutes).ok()?.plus(seconds).ok();
    }
    if scanner.eat("-") {
        let months = counted(number(scanner), Unit::Month).filter(|months| months.months < 12)?;
        return counted(count, Unit::Year)?.plus(months).ok();
    }
    scanner.skip_spaces();
    match scanner.take_while(char::is_alphabetic) {
        "" if scanner.0.is_empty() => counted(count, bare),
        // As in `3 12:00`.
        "" if scanner.0.contains(':') || bare == Unit::Hour => counted(count, Unit::Day),
        word => counted(count, Unit::named(word).ok()?),
    }
}

fn iso(period: &str) -> Option<Interval> {
    let mut scanner = Scanner(period);
    let mut sum = None::<Interval>;
    let mut is_time = false;
    while !scanner.0.is_empty() {
        is_time |= scanner.eat("t");
        let is_negative = scanner.eat("-");
        let count = number(&mut scanner);
        let dates = [("y", Unit::Year), ("m", Unit::Month), ("w", Unit::Week), ("d", Unit::Day)];
        let times = [("h", Unit::Hour), ("m", Unit::Minute), ("s", Unit::Second)];
        let units = if is_time { &times[..] } else { &dates[..] };
        let part = counted(count, units.iter().find(|(letter, _)| scanner.eat(letter))?.1)?;
        sum = Some(sum.unwrap_or_default().plus(if is_negative { part.negated().ok()? } else { part }).ok()?);
    }
    sum
}

/// So many of a unit. The whole part is read apart, since a float would lose the last microseconds of a long time.
fn counted(count: &str, unit: Unit) -> Option<Interval> {
    let (whole, fraction) = count.split_once('.').unwrap_or((count, ""));
    let whole: i128 = if whole.is_empty() && !fraction.is_empty() { 0 } else { whole.parse::<i64>().ok()?.into() };
    let fraction: f64 = format!("0.{fraction}0").parse().ok()?;
    let of_days = |days: f64| (days as i128, (days.fract() * DAY as f64).round() as i128);
    let (months, (days, micros)) = match (unit.months(), unit.micros()) {
        (Some(1), _) => (whole, of_days(fraction * 30.0)),
        (Some(months), _) => {
            (whole * i128::from(months) + (fraction * months as f64).round_ties_even() as i128, (0, 0))
        }
        (_, Some(length @ DAY..)) => {
            let (days, micros) = of_days(fraction * (length / DAY) as f64);
            (0, (whole * i128::from(length / DAY) + days, micros))
        }
        (_, Some(length)) => (0, (0, whole * i128::from(length) + (fraction * length as f64).round() as i128)),
        _ => return None,
    };
    Interval::new(months, days, micros).ok()
}
