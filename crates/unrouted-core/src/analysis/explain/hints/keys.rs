//! The key nearly matches a binding of a direct or topic exchange.

use super::alignment::{Alignment, Step, Wildcards};
use super::{Hint, Inquiry, Rank};
use crate::analysis::audit::witness::fill;
use crate::model::name::Name;
use crate::model::phrase::count;
use crate::model::spelling::{is_slip, lowercase, without_blanks};
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::route::{Hop, topic};

const SEPARATORS: &[u8] = b"/:_-, |\\";
const PER_HOP: usize = 3;

/// What is wrong between one key and one binding, before any fix is tried.
struct Miss {
    rank: Rank,
    cause: &'static str,
    culprit: String,
    /// Keys to publish with, and keys to bind with; of each the first that works is offered.
    publish: Vec<Vec<u8>>,
    bind: Vec<Vec<u8>>,
}

pub(super) fn hints(inquiry: &Inquiry<'_, '_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for hop in inquiry.hops() {
        let wildcards = match hop.kind {
            Some(ExchangeType::Topic) => Wildcards::Honoured,
            Some(ExchangeType::Direct) => Wildcards::Literal,
            _ => continue,
        };
        let pairs = shortlist(inquiry, hop).into_iter().map(|binding| {
            Pair::new(
                hop.exchange,
                binding,
                inquiry.message.routing_key,
                wildcards,
            )
        });
        let mut misses: Vec<(Miss, Pair)> = pairs
            .filter_map(|pair| Some((pair.diagnose()?, pair)))
            .collect();
        misses.sort_by_key(|(miss, pair)| (miss.rank, pair.alignment.cost));
        let mut said = Vec::new();
        let tested = misses.into_iter().filter_map(
            |(
                miss,
                Pair {
                    binding, alignment, ..
                },
            )| {
                // Several queues may be bound with one key.
                if said.contains(&&binding.key) {
                    return None;
                }
                let rebound = |key: &Vec<u8>| {
                    Binding::new(
                        key.as_slice(),
                        binding.destination.clone(),
                        binding.arguments.clone(),
                    )
                };
                let by_key = miss.publish.iter().find_map(|key| inquiry.with_key(key));
                let by_binding = miss
                    .bind
                    .iter()
                    .find_map(|key| inquiry.with_binding(hop.exchange, &rebound(key)));
                let hint = Hint::new(miss.rank, miss.cause, miss.culprit, [by_key, by_binding])
                    .if_fixable()?;
                said.push(&binding.key);
                Some(Hint {
                    distance: alignment.cost,
                    ..hint
                })
            },
        );
        hints.extend(tested.take(PER_HOP));
    }
    hints
}

fn shortlist<'a>(inquiry: &Inquiry<'_, 'a>, hop: &Hop<'_>) -> Vec<&'a Binding> {
    let key = inquiry.message.routing_key;
    let variants = [lowercase(key), without_blanks(key), dotted(key, SEPARATORS)];
    let keys: Vec<&[u8]> = [key]
        .into_iter()
        .chain(
            variants
                .iter()
                .map(Vec::as_slice)
                .filter(|variant| *variant != key),
        )
        .collect();
    let mut bindings = inquiry.router.bindings_near(hop.exchange, &keys);
    let own = inquiry
        .intended
        .iter()
        .flat_map(|queue| inquiry.router.bindings_to(queue))
        .filter(|(source, _)| *source == hop.exchange);
    bindings.extend(own.take(200).map(|(_, binding)| *binding));
    bindings.retain(|binding| inquiry.is_promising(hop, binding));
    bindings
}

fn dotted(key: &[u8], separators: &[u8]) -> Vec<u8> {
    key.iter()
        .map(|byte| {
            if separators.contains(byte) {
                b'.'
            } else {
                *byte
            }
        })
        .collect()
}

/// Matches as a shell would, which is what the author of `order*` had in mind.
fn glob_matches(pattern: &[u8], key: &[u8]) -> bool {
    let spread = |text: &[u8], wild: bool| {
        let words = text.iter().map(|byte| {
            if wild && b"*#".contains(byte) {
                "#".to_owned()
            } else {
                byte.to_string()
            }
        });
        words.collect::<Vec<_>>().join(".")
    };
    topic::matches(
        spread(pattern, true).as_bytes(),
        spread(key, false).as_bytes(),
    )
}

struct Pair<'p> {
    exchange: &'p Name,
    binding: &'p Binding,
    key: &'p [u8],
    wildcards: Wildcards,
    alignment: Alignment<'p>,
}

impl<'p> Pair<'p> {
    fn new(exchange: &'p Name, binding: &'p Binding, key: &'p [u8], wildcards: Wildcards) -> Self {
        Self {
            exchange,
            binding,
            key,
            wildcards,
            alignment: Alignment::of(&binding.key, key, wildcards),
        }
    }

    fn matches(&self, pattern: &[u8], key: &[u8]) -> bool {
        if self.wildcards == Wildcards::Honoured {
            topic::matches(pattern, key)
        } else {
            pattern == key
        }
    }

    fn diagnose(&self) -> Option<Miss> {
        self.wildcard_slip()
            .or_else(|| self.spelling_slip())
            .or_else(|| self.separator_slip())
            .or_else(|| self.word_slip())
    }

    fn both(&self) -> String {
        format!(
            "Key {} and the binding {} -> {} of exchange {}",
            Name::from(self.key),
            self.binding.key,
            self.binding.destination,
            self.exchange
        )
    }

    fn wildcard_slip(&self) -> Option<Miss> {
        let (pattern, key, exchange) = (&self.binding.key, Name::from(self.key), self.exchange);
        let has_sign = |text: &[u8]| text.iter().any(|byte| b"*#".contains(byte));
        let miss = |cause, culprit, publish, bind| {
            Some(Miss {
                rank: Rank::Slip,
                cause,
                culprit,
                publish,
                bind,
            })
        };
        if self.wildcards == Wildcards::Literal
            && has_sign(pattern)
            && (topic::matches(pattern, &key) || glob_matches(pattern, &key))
        {
            let culprit = format!(
                "The binding {} has a wildcard, but exchange {exchange} is direct, where `*` and `#` are ordinary characters. \
                 Only a topic exchange would match key {key} with it.",
                self.binding
            );
            return miss(
                "wildcard-on-direct",
                culprit,
                Vec::new(),
                vec![key.to_vec()],
            );
        }
        let inside = topic::words(pattern)
            .find(|word| has_sign(word) && !topic::is_wildcard(word) && !word.contains(&b'/'));
        if let Some(word) = inside.filter(|_| glob_matches(pattern, &key)) {
            let culprit = format!(
                "The binding {} of exchange {exchange} has a wildcard inside the word {}. Only a whole word is a wildcard, so it does not match key {key}.",
                self.binding,
                Name::from(word)
            );
            let reworded = |with: &dyn Fn(&[u8]) -> Vec<u8>| {
                topic::words(pattern)
                    .map(|word| {
                        if has_sign(word) && !topic::is_wildcard(word) {
                            with(word)
                        } else {
                            word.into()
                        }
                    })
                    .collect::<Vec<_>>()
                    .join(&b'.')
            };
            let parted = reworded(&|word| {
                [
                    word.strip_suffix(b"*")
                        .or(word.strip_suffix(b"#"))
                        .unwrap_or(word),
                    b".#",
                ]
                .concat()
            });
            return miss(
                "wildcard-inside-word",
                culprit,
                Vec::new(),
                vec![parted, reworded(&|_| b"*".into()), key.to_vec()],
            );
        }
        let concrete = if self.wildcards == Wildcards::Honoured {
            fill(pattern, b"x", 1)
        } else {
            pattern.clone()
        };
        if has_sign(&key) && (topic::matches(&key, &concrete) || glob_matches(&key, &concrete)) {
            let culprit = format!(
                "The published key {key} has a wildcard, but only binding keys are patterns. In a message's key it is an ordinary \
                 word, so it does not match the binding {} of exchange {exchange}.",
                self.binding
            );
            return miss(
                "wildcard-in-key",
                culprit,
                vec![concrete.to_vec()],
                Vec::new(),
            );
        }
        None
    }

    fn spelling_slip(&self) -> Option<Miss> {
        let (pattern, key) = (&self.binding.key, self.key);
        let (cause, how) = match () {
            () if self.matches(&lowercase(pattern), &lowercase(key)) => ("case", "case"),
            () if self.matches(&without_blanks(pattern), &without_blanks(key)) => {
                ("white-space", "white space")
            }
            () if self.matches(
                &lowercase(&without_blanks(pattern)),
                &lowercase(&without_blanks(key)),
            ) =>
            {
                ("case", "case and white space")
            }
            () => return None,
        };
        let culprit = format!(
            "{} differ only in {how}, and keys are compared byte for byte.",
            self.both()
        );
        // Where the binding has the stray blank, it is the binding that should change.
        let (publish, bind) = match without_blanks(pattern) {
            trimmed if trimmed != **pattern && without_blanks(key) == key => {
                (Vec::new(), vec![trimmed, key.into()])
            }
            _ => (vec![self.alignment.corrected_key()], Vec::new()),
        };
        Some(Miss {
            rank: Rank::Slip,
            cause,
            culprit,
            publish,
            bind,
        })
    }

    fn separator_slip(&self) -> Option<Miss> {
        let (pattern, key) = (&self.binding.key, self.key);
        let as_amqp = |separators| {
            topic::words(&dotted(pattern, separators))
                .map(|word| if word == b"+" { b"*" } else { word })
                .collect::<Vec<_>>()
                .join(&b'.')
        };
        let used = SEPARATORS
            .chunks(1)
            .filter(|separator| key.contains(&separator[0]) || pattern.contains(&separator[0]));
        let separators = used
            .chain([SEPARATORS])
            .find(|separators| self.matches(&as_amqp(separators), &dotted(key, separators)))?;
        let mqtt = if separators == b"/" {
            " MQTT's `/` and `+` are `.` and `*` in AMQP."
        } else {
            ""
        };
        let culprit = format!(
            "{} use different separators, and only `.` separates words.{mqtt}",
            self.both()
        );
        let publish = vec![
            dotted(key, separators),
            if self.wildcards == Wildcards::Literal {
                pattern.to_vec()
            } else {
                self.alignment.corrected_key()
            },
        ];
        let is_bindings_fault =
            dotted(key, separators) == key && self.wildcards == Wildcards::Honoured;
        let (publish, bind) = if is_bindings_fault {
            (Vec::new(), vec![as_amqp(separators)])
        } else {
            (publish, Vec::new())
        };
        Some(Miss {
            rank: Rank::Slip,
            cause: "separator",
            culprit,
            publish,
            bind,
        })
    }

    fn word_slip(&self) -> Option<Miss> {
        let (edits, pattern) = (self.alignment.edits(), &self.binding.key);
        let marked = Name::from(self.alignment.marked_key());
        let (publish, mut bind) = (
            vec![self.alignment.corrected_key()],
            vec![self.key.to_vec()],
        );
        let is_related =
            self.alignment.shares_a_word() || topic::words(pattern).all(topic::is_wildcard);
        let (rank, cause, culprit) = match edits[..] {
            [Step::Replace(given, wanted)]
                if is_related || is_slip(given, wanted) || topic::words(pattern).count() > 1 =>
            {
                let [given, wanted] = [given, wanted].map(Name::from);
                let culprit = format!(
                    "{} are one word off: {marked} has {given} where the binding has {wanted}.",
                    self.both()
                );
                (
                    if is_slip(&given, &wanted) {
                        Rank::Slip
                    } else {
                        Rank::Near
                    },
                    "one-word-off",
                    culprit,
                )
            }
            [_, ..] if is_related && edits.iter().all(|edit| matches!(edit, Step::Drop(_))) => {
                let culprit = format!(
                    "{} differ in length: {marked} has {} too many.{}",
                    self.both(),
                    count(edits.len(), "word"),
                    self.about_stars()
                );
                (Rank::Near, "too-many-words", culprit)
            }
            [_, ..] if is_related && edits.iter().all(|edit| matches!(edit, Step::Add(_))) => {
                let culprit = format!(
                    "{} differ in length: {marked} has {} too few.{}",
                    self.both(),
                    count(edits.len(), "word"),
                    self.about_stars()
                );
                (Rank::Near, "too-few-words", culprit)
            }
            _ => return None,
        };
        if cause != "one-word-off" && self.wildcards == Wildcards::Honoured {
            let words: Vec<&[u8]> = topic::words(pattern).collect();
            let widened = (0..words.len())
                .rev()
                .filter(|star| words[*star] == b"*")
                .map(|star| {
                    [&words[..star], &[b"#"], &words[star + 1..]]
                        .concat()
                        .join(&b'.')
                });
            bind.splice(..0, widened.chain([[pattern, &b".#"[..]].concat()]));
        }
        Some(Miss {
            rank,
            cause,
            culprit,
            publish,
            bind,
        })
    }

    fn about_stars(&self) -> &'static str {
        let has_star = self.wildcards == Wildcards::Honoured
            && topic::words(&self.binding.key).any(|word| word == b"*");
        if has_star {
            " `*` stands for exactly one word, and `#` for any number."
        } else {
            ""
        }
    }
}
