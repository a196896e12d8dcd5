//! Reads a command that was typed in a pasted terminal session, to learn what its output is.
//!
//! A dump is one of a node's routing tables, as `rabbitmqctl eval` prints it. A listing is the text
//! or CSV that `rabbitmqctl list_*` prints.

use super::columns::ObjectKind;
use super::context::OutputContext;
use super::lines::is_prompt;
use crate::model::name::Name;
use crate::read::runtime::BrokerTable;

/// The Erlang function with which a table is dumped.
const DUMP_FUNCTION: &str = "tab2list";
/// The programs whose output can be imported.
const PROGRAMS: &[&str] = &[
    "rabbitmqctl",
    "rabbitmq-diagnostics",
    "rabbitmqadmin",
    "curl",
];
/// Programs that drop rows from what is piped through them.
const FILTERS: &[&str] = &[
    "grep",
    "egrep",
    "fgrep",
    "rg",
    "head",
    "tail",
    "findstr",
    "Select-String",
];
/// The words at which a command ends in a shell.
const SHELL_OPERATORS: &[&str] = &["|", ">", ">>", ";", "&&"];
/// The options of rabbitmqctl, kubectl, docker and ssh that are followed by a value.
const OPTIONS_WITH_VALUE: &[&str] = &[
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
/// Further options that are followed by a value, but only in ssh.
const SSH_OPTIONS_WITH_VALUE: &[&str] = &["-i", "-J", "-F", "-L", "-R", "-D", "-S"];

/// What a command says about its output. `None` if the line is not a command that we know.
pub(super) fn parse_command(line: &str) -> Option<OutputContext> {
    // A line with a tab or a leading quote is a row of a listing, even if it names a program.
    if line.contains('\t') || line.starts_with('"') {
        return None;
    }
    let is_dump = line.contains(DUMP_FUNCTION);
    if !is_dump && !PROGRAMS.iter().any(|program| line.contains(program)) {
        return None;
    }
    let words = words_of(line);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    // Even in a sentence, a filter shows that the output below it lacks rows.
    if is_sentence(line) && filter_in_pipeline(line).is_none() {
        return None;
    }
    let program_index = match words.iter().position(|word| is_program(word)) {
        Some(index) => index,
        // A dump counts even without a program that we know. The whole line is then the command.
        None if is_dump => 0,
        None => return None,
    };
    // The prefix is the prompt and anything like `kubectl exec POD --`.
    let (prefix, rest) = words.split_at(program_index);
    let mut commands = rest.split(|word| SHELL_OPERATORS.contains(word));
    let command = commands.next().unwrap_or_default();

    // Output that was sent to a file does not follow the command in the text.
    let is_redirected = line.contains(" > ");
    let mut context = OutputContext {
        table: dumped_table(line),
        expects_dump: is_dump && !is_redirected,
        filter: filter_in_pipeline(line),
        node: option_value(command, "-n", "--node")
            .or_else(|| remote_target(prefix))
            .map(String::from),
        prompt_host: prefix
            .iter()
            .find_map(|word| host_in_prompt(word))
            .map(String::from),
        ..OutputContext::default()
    };
    let operands = operands_in(command, |word| OPTIONS_WITH_VALUE.contains(&word));
    // The kind comes from a word such as `list_queues`, or else from a URL of the management API.
    let list_index = operands.iter().position(|word| listed_kind(word).is_some());
    if let Some(index) = list_index {
        context.kind = listed_kind(operands[index]);
        context.columns = column_names(&operands[index + 1..]);
    } else {
        context.kind = command.iter().find_map(|word| kind_in_api_url(word));
    }
    // Only for rabbitmqctl is `-p` known to name a vhost, and any other command known to be of no
    // use. The output of the other programs is judged by its content.
    if command
        .first()
        .is_some_and(|program| program.contains("rabbitmqctl"))
    {
        context.vhost = option_value(command, "-p", "--vhost").map(Name::from);
        context.is_unrelated =
            !is_dump && list_index.is_none() && !operands.contains(&"export_definitions");
    }
    Some(context)
}

/// Whether the line only mentions a command, as the text of a ticket does.
fn is_sentence(line: &str) -> bool {
    let is_plain_word = |word: &str| {
        let letters = word.trim_end_matches([',', ':']);
        !letters.is_empty() && letters.chars().all(|it| it.is_alphabetic() || it == '\'')
    };
    let words: Vec<&str> = line.split_whitespace().collect();
    let mentions = |word: &&str| {
        word.contains(DUMP_FUNCTION) || PROGRAMS.iter().any(|program| word.contains(program))
    };
    let start = words.iter().position(mentions).unwrap_or_default();
    let before = &words[..start];
    if is_prompt(line)
        || before
            .iter()
            .any(|word| word.ends_with(['$', '#', '%', '❯']))
    {
        return false;
    }
    // `docker exec mq rabbitmqctl` starts with plain words too, but not with a capital.
    let starts_with_words = before.len() >= 2
        && before[0].starts_with(char::is_uppercase)
        && before[..2].iter().all(|word| is_plain_word(word));
    let last_word = words
        .last()
        .and_then(|word| word.strip_suffix(['.', ':', '?']));
    let is_quoted_in_text = start > 0 && words[start].starts_with('`');
    starts_with_words || is_quoted_in_text || last_word.is_some_and(is_plain_word)
}

fn words_of(line: &str) -> Vec<String> {
    // Here `#` ends root's prompt and `\` is part of a Windows path. A shell would read them as a
    // comment and an escape.
    let line = line.replace("# ", "$ ").replace('\\', "/");
    let mut words = Vec::new();
    for word in split_as_shell(&line) {
        // A command for another host can be quoted as one word.
        if word.contains("rabbitmqctl ") {
            words.extend(split_as_shell(&word));
        } else {
            words.push(word);
        }
    }
    words
}

/// Splits the text into words as a shell does, or at white space if its quotes do not match.
fn split_as_shell(text: &str) -> Vec<String> {
    shell_words::split(text).unwrap_or_else(|_| text.split_whitespace().map(String::from).collect())
}

/// Whether a word names one of [`PROGRAMS`]. The name can follow a path, or a Windows prompt that
/// ends in `>`.
fn is_program(word: &str) -> bool {
    let name = word.rsplit(['/', '>']).next().unwrap_or(word);
    PROGRAMS.contains(&name.trim_end_matches(".bat"))
}

fn dumped_table(line: &str) -> Option<BrokerTable> {
    let (_, argument) = line.split_once(DUMP_FUNCTION)?;
    let (_, table) = BrokerTable::mentioned_in(argument)?;
    Some(table)
}

fn filter_in_pipeline(line: &str) -> Option<&'static str> {
    line.split('|').skip(1).find_map(|command| {
        let program = command.split_whitespace().next()?;
        FILTERS.iter().copied().find(|filter| *filter == program)
    })
}

/// The value in `-n VALUE`, `--node VALUE` or `--node=VALUE`.
fn option_value<'a>(command: &[&'a str], short: &str, long: &str) -> Option<&'a str> {
    for pair in command.windows(2) {
        if pair[0] == short || pair[0] == long {
            return Some(pair[1]);
        }
    }
    command
        .iter()
        .find_map(|word| word.strip_prefix(long)?.strip_prefix('='))
}

/// The words that are neither an option nor an option's value.
fn operands_in<'a>(words: &[&'a str], takes_value: impl Fn(&str) -> bool) -> Vec<&'a str> {
    let mut operands = Vec::new();
    let mut is_value = false;
    for &word in words {
        if !is_value && !word.starts_with('-') {
            operands.push(word);
        }
        is_value = takes_value(word);
    }
    operands
}

/// The kind of object that a word such as `list_queues` lists.
fn listed_kind(word: &str) -> Option<ObjectKind> {
    ObjectKind::named(word.strip_prefix("list_")?)
}

/// The columns that these words name. rabbitmqctl accepts spaces or commas between them.
fn column_names(words: &[&str]) -> Vec<String> {
    words
        .iter()
        .flat_map(|word| word.split(','))
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect()
}

fn kind_in_api_url(url: &str) -> Option<ObjectKind> {
    let (_, path_and_query) = url.split_once("/api/")?;
    let path = path_and_query.split('?').next()?;
    // The bindings of one object are below that object's path.
    if path.contains("bindings") {
        return Some(ObjectKind::Bindings);
    }
    ObjectKind::named(path.split('/').next()?)
}

/// The pod, container or host in `kubectl exec`, `docker exec`, `oc rsh` or `ssh`.
fn remote_target<'a>(prefix: &[&'a str]) -> Option<&'a str> {
    let start = prefix
        .iter()
        .rposition(|word| ["exec", "rsh", "ssh"].contains(word))?;
    let is_ssh = prefix[start] == "ssh";
    let mut arguments = prefix[start + 1..].to_vec();
    // In these programs, `-t` asks for a terminal and takes no value.
    arguments.retain(|word| *word != "-t");
    let takes_value = |word: &str| {
        OPTIONS_WITH_VALUE.contains(&word) || (is_ssh && SSH_OPTIONS_WITH_VALUE.contains(&word))
    };
    let target = *operands_in(&arguments, takes_value).first()?;
    // The target can be written as `pod/NAME` or `USER@HOST`.
    target.rsplit(['/', '@']).next()
}

/// `mq1` in `root@mq1:~$` or in `[root@mq1]$`.
fn host_in_prompt(word: &str) -> Option<&str> {
    let (_, host_and_rest) = word.split_once('@')?;
    host_and_rest.split([':', ']', '$']).next()
}
