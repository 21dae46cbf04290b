//! PostgreSQL's regular expressions, on an engine that runs in linear time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use regex_automata::meta;
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, MatchKind};

/// On each thread. Patterns are nearly always constants, so few are in use at once.
const MAX_CACHED: usize = 32;

/// Of the matches that start first, PostgreSQL takes the longest or the shortest, where the engine takes the first
/// alternative that fits.
#[derive(Clone, Copy, PartialEq)]
enum Preference {
    /// It has nothing to choose among.
    None,
    Longest,
    Shortest,
}

pub struct Regex {
    first: meta::Regex,
    /// Finds every end of a match at a given start.
    every: Option<meta::Regex>,
    preference: Preference,
    pub is_global: bool,
}

thread_local! {
    static CACHE: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default();
}

impl Regex {
    pub fn cached(pattern: &str, flags: &str) -> Result<Rc<Self>> {
        let key = [flags, "/", pattern].concat();
        if let Some(known) = CACHE.with_borrow(|cache| cache.get(&key).cloned()) {
            return Ok(known);
        }
        let regex = Rc::new(Self::new(pattern, flags)?);
        CACHE.with_borrow_mut(|cache| {
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(key, Rc::clone(&regex));
        });
        Ok(regex)
    }

    fn new(pattern: &str, flags: &str) -> Result<Self> {
        let embedded = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
        let embedded = embedded.filter(|(letters, _)| letters.chars().all(char::is_alphabetic));
        let (letters, body) = embedded.unwrap_or(("", pattern));
        let mut options = Options::default();
        flags.chars().chain(letters.chars()).try_for_each(|flag| options.set(flag))?;
        let (translated, preference) = match body.strip_prefix("***=") {
            Some(plain) => (plain.chars().map(literal).collect(), Preference::None),
            None if options.is_literal => (body.chars().map(literal).collect(), Preference::None),
            None => translate(body, options.dot_stops_at_lines)?,
        };
        let syntax = regex_automata::util::syntax::Config::new()
            .case_insensitive(options.ignores_case)
            .dot_matches_new_line(!options.dot_stops_at_lines)
            .multi_line(options.anchors_at_lines)
            .ignore_whitespace(options.is_expanded);
        let build = |kind| {
            let config = meta::Config::new().match_kind(kind).auto_prefilter(kind == MatchKind::LeftmostFirst);
            meta::Builder::new().syntax(syntax).configure(config).build(&translated).map_err(|error| {
                let cause = error.syntax_error().map_or("it is too large".into(), ToString::to_string);
                let cause = cause.rsplit("error: ").next().unwrap_or_default();
                exec_datafusion_err!("the regular expression '{pattern}' cannot be used: {cause}")
            })
        };
        Ok(Self {
            first: build(MatchKind::LeftmostFirst)?,
            every: (preference != Preference::None).then(|| build(MatchKind::All)).transpose()?,
            preference,
            is_global: options.is_global,
        })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.first.is_match(text)
    }

    pub fn groups(&self) -> usize {
        self.first.captures_len() - 1
    }

    fn find(&self, text: &str, from: usize) -> Option<Captures> {
        let mut input = Input::new(text).range(from..);
        let mut engine = &self.first;
        if let Some(every) = &self.every {
            let start = self.first.search(&input)?.start();
            input = input.range(start..).anchored(Anchored::Yes);
            if self.preference == Preference::Shortest {
                let end = every.search_half(&input.clone().earliest(true))?.offset();
                input = input.range(start..end);
            }
            engine = every;
        }
        let mut captures = engine.create_captures();
        engine.search_captures(&input, &mut captures);
        captures.is_match().then_some(captures)
    }

    /// Each match from a byte on. An empty one may follow another match at once.
    pub fn matches<'a>(&'a self, text: &'a str, from: usize) -> impl Iterator<Item = Match> + 'a {
        let mut next = Some(from);
        std::iter::from_fn(move || {
            brackish_budget::check();
            let found = Match(self.find(text, next?)?);
            let whole = found.whole();
            next = match whole.is_empty() {
                true => text[whole.end..].chars().next().map(|letter| whole.end + letter.len_utf8()),
                false => Some(whole.end),
            };
            Some(found)
        })
    }
}

pub struct Match(Captures);

impl Match {
    pub fn whole(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }

    pub fn group(&self, number: usize) -> Option<Range<usize>> {
        self.0.get_group(number).map(|span| span.range())
    }
}

#[derive(Default)]
struct Options {
    is_global: bool,
    ignores_case: bool,
    is_literal: bool,
    is_expanded: bool,
    dot_stops_at_lines: bool,
    anchors_at_lines: bool,
}

impl Options {
    fn set(&mut self, flag: char) -> Result<()> {
        match flag {
            'g' => self.is_global = true,
            'i' | 'c' => self.ignores_case = flag == 'i',
            'q' => self.is_literal = true,
            'x' | 't' => self.is_expanded = flag == 'x',
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.dot_stops_at_lines = "mnp".contains(flag);
                self.anchors_at_lines = "mnw".contains(flag);
            }
            other => {
                return exec_err!(
                    "'{other}' is not a flag of regular expressions; there are g, i, c, n, s, p, w, q and x"
                );
            }
        }
        Ok(())
    }
}

/// A pattern for just this character, in either syntax.
pub fn literal(letter: char) -> String {
    match letter {
        '<' | '>' => letter.into(),
        _ if letter.is_ascii_punctuation() || letter == ' ' => format!("\\{letter}"),
        _ => letter.into(),
    }
}

type Letters<'a> = std::iter::Peekable<std::str::Chars<'a>>;

fn translate(pattern: &str, dot_stops_at_lines: bool) -> Result<(String, Preference)> {
    let mut rest = pattern.chars().peekable();
    let mut out = String::new();
    let mut first_is_lazy = None;
    let mut choices = 0;
    while let Some(next) = rest.next() {
        match next {
            '\\' => out.push_str(&escape(&mut rest)?),
            '[' => out.push_str(&class(&mut rest, dot_stops_at_lines)?),
            '(' if rest.peek() == Some(&'?') => out.extend([next].into_iter().chain(rest.next())),
            '{' if !rest.peek().is_some_and(char::is_ascii_digit) => out.push_str("\\{"),
            '*' | '+' | '?' | '{' => {
                let bounds: String =
                    if next == '{' { rest.by_ref().take_while(|next| *next != '}').collect() } else { String::new() };
                let is_lazy = rest.next_if_eq(&'?').is_some();
                if next != '{' || bounds.contains(',') {
                    first_is_lazy.get_or_insert(is_lazy);
                    choices += 1 + usize::from(is_lazy || out.ends_with(')'));
                }
                out.extend(
                    [next]
                        .into_iter()
                        .chain(bounds.chars())
                        .chain((next == '{').then_some('}'))
                        .chain(is_lazy.then_some('?')),
                );
            }
            '|' => {
                first_is_lazy.get_or_insert(false);
                choices += 2;
                out.push(next);
            }
            other => out.push(other),
        }
    }
    let preference = match first_is_lazy {
        _ if choices < 2 => Preference::None,
        Some(true) => Preference::Shortest,
        _ => Preference::Longest,
    };
    Ok((out, preference))
}

fn escape(rest: &mut Letters) -> Result<String> {
    Ok(match rest.next() {
        Some('y') => "\\b".into(),
        Some('Y') => "\\B".into(),
        Some('m') => "\\b{start}".into(),
        Some('M') => "\\b{end}".into(),
        Some('Z') => "\\z".into(),
        Some('d') => "[0-9]".into(),
        Some('D') => "[^0-9]".into(),
        Some('e') => "\\x1b".into(),
        Some('b' | 'B') => {
            return exec_err!(
                "in a regular expression, write \\y for the edge of a word; to PostgreSQL, \\b is a backspace"
            );
        }
        Some('1'..='9') => {
            return exec_err!("a regular expression cannot refer back to a group; match the groups and compare them");
        }
        Some(letter @ ('p' | 'P')) if rest.peek() == Some(&'{') => {
            format!("\\{letter}{}}}", rest.by_ref().take_while(|next| *next != '}').collect::<String>())
        }
        Some(letter) if letter.is_alphanumeric() => format!("\\{letter}"),
        Some(other) => literal(other),
        None => return exec_err!("a regular expression cannot end in a backslash"),
    })
}

/// What follows a `[`, up to its `]`. The engine would take `[`, `&&` and `--` in it for operations on sets.
fn class(rest: &mut Letters, dot_stops_at_lines: bool) -> Result<String> {
    let is_negated = rest.next_if_eq(&'^').is_some();
    let mut members = String::new();
    loop {
        match rest.next() {
            None => return exec_err!("a regular expression has a [ that is not closed"),
            Some(']') if !members.is_empty() => break,
            Some('[') if rest.next_if_eq(&':').is_some() => {
                let name: String = rest.by_ref().take_while(|next| *next != ']').collect();
                members.push_str(named_class(name.trim_end_matches(':'))?);
            }
            Some('[') if rest.peek().is_some_and(|next| ".=".contains(*next)) => {
                return exec_err!("a regular expression cannot have [. .] or [= =]; write the characters themselves");
            }
            Some('\\') => members.push_str(&escape(rest)?),
            Some('-') if !members.is_empty() && rest.peek() != Some(&']') => members.push('-'),
            Some(other) => members.push_str(&literal(other)),
        }
    }
    Ok(match (is_negated, dot_stops_at_lines) {
        (true, true) => format!("[^\\n{members}]"),
        (true, false) => format!("[^{members}]"),
        (false, _) => format!("[{members}]"),
    })
}

fn named_class(name: &str) -> Result<&'static str> {
    Ok(match name {
        "alpha" => "\\p{Alphabetic}",
        "alnum" => "\\p{Alphabetic}0-9",
        "upper" => "\\p{Uppercase}",
        "lower" => "\\p{Lowercase}",
        "digit" => "0-9",
        "xdigit" => "[:xdigit:]",
        "space" => "\\s",
        "blank" => "[:blank:]",
        "punct" => "\\p{P}\\p{S}",
        "word" => "\\w",
        "ascii" => "[:ascii:]",
        "cntrl" => "\\p{Cc}",
        "print" => "\\P{Cc}",
        "graph" => "[^\\p{Cc}\\s]",
        other => return exec_err!("[:{other}:] is not a class of characters such as [:alpha:]"),
    })
}
