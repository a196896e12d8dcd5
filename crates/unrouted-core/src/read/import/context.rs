//! What the lines before an output say about it: the command that was typed, its prompt, and the banner.

use crate::model::name::Name;
use crate::read::runtime::BrokerTable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Exchanges,
    Queues,
    Bindings,
    Policies,
    OperatorPolicies,
}

impl Kind {
    pub(super) fn named(word: &str) -> Option<Self> {
        Some(match word {
            "exchanges" => Self::Exchanges,
            "queues" => Self::Queues,
            "bindings" => Self::Bindings,
            "policies" => Self::Policies,
            "operator-policies" | "operator_policies" | "operator policy overrides" => {
                Self::OperatorPolicies
            }
            _ => return None,
        })
    }

    /// What rabbitmqctl lists when it is given no columns.
    pub(super) fn default_columns(self) -> &'static [&'static str] {
        match self {
            Self::Exchanges => &["name", "type"],
            Self::Queues => &["name", "messages"],
            Self::Bindings => &[
                "source_name",
                "source_kind",
                "destination_name",
                "destination_kind",
                "routing_key",
                "arguments",
            ],
            Self::Policies | Self::OperatorPolicies => &[
                "vhost",
                "name",
                "pattern",
                "apply-to",
                "definition",
                "priority",
            ],
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Context {
    pub(super) kind: Option<Kind>,
    pub(super) vhost: Option<Name>,
    pub(super) columns: Vec<String>,
    pub(super) table: Option<BrokerTable>,
    /// The command dumps a table, so some output must follow.
    pub(super) dumps: bool,
    /// The command is some other one of rabbitmqctl's, whose output is of no use here.
    pub(super) unrelated: bool,
    /// The program that the output was piped through, if it drops rows.
    pub(super) filter: Option<&'static str>,
    /// From `-n`, or the pod, container or host that the command names.
    pub(super) node: Option<String>,
    /// The host in the prompt.
    pub(super) host: Option<String>,
}

const PROGRAMS: [&str; 4] = [
    "rabbitmqctl",
    "rabbitmq-diagnostics",
    "rabbitmqadmin",
    "curl",
];
const FILTERS: [&str; 8] = [
    "grep",
    "egrep",
    "fgrep",
    "rg",
    "head",
    "tail",
    "findstr",
    "Select-String",
];
/// The options of rabbitmqctl, kubectl, docker and ssh that are followed by a value.
const WITH_VALUE: [&str; 15] = [
    "-n",
    "--node",
    "-p",
    "--vhost",
    "-t",
    "--timeout",
    "--formatter",
    "--namespace",
    "--context",
    "-c",
    "--container",
    "-u",
    "--user",
    "-l",
    "-o",
];

impl Context {
    /// Reads a line on which a command was typed.
    pub(super) fn of_command(line: &str) -> Option<Self> {
        if line.contains('\t')
            || line.starts_with('"')
            || !(line.contains("tab2list") || PROGRAMS.iter().any(|p| line.contains(p)))
        {
            return None;
        }
        let split = |text: &str| {
            shell_words::split(text)
                .unwrap_or_else(|_| text.split_whitespace().map(String::from).collect())
        };
        // `#` ends a prompt and must not start a comment; a remote command may stand in quotes.
        let words = split(&line.replace("# ", "$ ").replace('\\', "/")).into_iter();
        let words: Vec<String> = words
            .flat_map(|word| {
                if word.contains("rabbitmqctl ") {
                    split(&word)
                } else {
                    vec![word]
                }
            })
            .collect();
        let is_program = |word: &String| {
            PROGRAMS.contains(
                &word
                    .rsplit(['/', '>'])
                    .next()
                    .unwrap_or(word)
                    .trim_end_matches(".bat"),
            )
        };
        let dumps = line.contains("tab2list");
        let program = words.iter().position(is_program).or(dumps.then_some(0))?;
        let (before, after) = words.split_at(program);
        let filter = line.split('|').skip(1).find_map(|piped| {
            FILTERS
                .into_iter()
                .find(|filter| piped.split_whitespace().next() == Some(filter))
        });
        let after: Vec<&str> = after
            .iter()
            .map(String::as_str)
            .take_while(|word| !["|", ">", ">>", ";", "&&"].contains(word))
            .collect();
        let option = |names: [&str; 2]| {
            let joined = after
                .iter()
                .find_map(|word| word.strip_prefix(names[1])?.strip_prefix('='));
            after
                .windows(2)
                .find(|pair| names.contains(&pair[0]))
                .map(|pair| pair[1])
                .or(joined)
        };
        let operands = operands(&after);
        let listing = operands
            .iter()
            .enumerate()
            .find_map(|(place, word)| Some((place, Kind::named(word.strip_prefix("list_")?)?)));
        let is_ctl = after
            .first()
            .is_some_and(|program| program.contains("rabbitmqctl"));
        let columns = listing.map_or(&[][..], |(place, _)| &operands[place + 1..]);
        Some(Self {
            kind: listing
                .map(|(_, kind)| kind)
                .or_else(|| after.iter().find_map(|word| endpoint(word))),
            vhost: option(["-p", "--vhost"]).filter(|_| is_ctl).map(Name::from),
            columns: columns
                .iter()
                .flat_map(|word| word.split(','))
                .filter(|word| !word.is_empty())
                .map(String::from)
                .collect(),
            table: line
                .split_once("tab2list")
                .and_then(|(_, rest)| BrokerTable::mentioned_in(rest))
                .map(|(_, table)| table),
            dumps: dumps && !line.contains(" > "),
            unrelated: is_ctl
                && !dumps
                && listing.is_none()
                && !operands.contains(&"export_definitions"),
            filter,
            node: option(["-n", "--node"])
                .map(String::from)
                .or_else(|| remote_target(before)),
            host: before.iter().find_map(|word| {
                Some(
                    word.split_once('@')?
                        .1
                        .split([':', ']', '$'])
                        .next()?
                        .to_owned(),
                )
            }),
        })
    }

    /// Reads `Listing bindings for vhost /...`.
    pub(super) fn read_banner(&mut self, line: &str) -> bool {
        let Some(subject) = line
            .trim()
            .strip_prefix("Listing ")
            .and_then(|rest| rest.strip_suffix("..."))
        else {
            return false;
        };
        let (what, vhost) = subject
            .split_once(" for vhost ")
            .map_or((subject, None), |(what, vhost)| (what, Some(vhost)));
        let kind = Kind::named(what.trim());
        if kind != self.kind {
            *self = Self {
                kind,
                ..Self::default()
            };
        }
        self.unrelated = kind.is_none();
        let vhost = vhost.map(|vhost| vhost.strip_suffix(' ').unwrap_or(vhost));
        let unquoted = vhost.map(|vhost| {
            vhost
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
                .unwrap_or(vhost)
        });
        self.vhost = unquoted.map(Name::from).or(self.vhost.take());
        true
    }
}

fn operands<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let is_operand = |(place, word): &(usize, &&str)| {
        !word.starts_with('-')
            && !place
                .checked_sub(1)
                .is_some_and(|p| WITH_VALUE.contains(&words[p]))
    };
    words
        .iter()
        .enumerate()
        .filter(is_operand)
        .map(|(_, word)| *word)
        .collect()
}

fn remote_target(before: &[String]) -> Option<String> {
    let start = before
        .iter()
        .rposition(|word| ["exec", "rsh", "ssh"].contains(&word.as_str()))?;
    // Here `-t` asks for a terminal and takes no value.
    let words = before[start + 1..]
        .iter()
        .map(String::as_str)
        .filter(|word| *word != "-t");
    // And these of ssh take one, as `-o` does.
    let takes_value =
        |word| before[start] == "ssh" && ["-i", "-J", "-F", "-L", "-R", "-D", "-S"].contains(&word);
    let words: Vec<&str> = words
        .map(|word| if takes_value(word) { "-o" } else { word })
        .collect();
    operands(&words).first().map(|target| {
        target
            .rsplit(['/', '@'])
            .next()
            .unwrap_or(target)
            .to_owned()
    })
}

fn endpoint(url: &str) -> Option<Kind> {
    let path = url.split_once("/api/")?.1.split('?').next()?;
    if path.contains("bindings") {
        Some(Kind::Bindings)
    } else {
        Kind::named(path.split('/').next()?)
    }
}

/// Whether a line looks like a shell's prompt, alone or with some command.
pub(super) fn is_prompt(line: &str) -> bool {
    let (first, last) = (line.split(' ').next().unwrap_or_default(), line.trim_end());
    let signs = ['$', '#', '>', '%', '❯'];
    let bracketed = first.starts_with(['[', '('])
        && (line.contains("]$") || line.contains("]#") || line.contains("$ "));
    let alone = last.ends_with(signs) && (last.contains(['@', ':', '~']) || line.ends_with(' '));
    !line.contains('\t')
        && (first.ends_with(signs) || line.starts_with("PS ") || bracketed || alone)
}
