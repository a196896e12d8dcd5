//! Snapshots, definitions exports, replies of the management API, and rabbitmqctl's JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::context::{Context, Kind};
use super::merge::Section;
use super::record::{Format, Record, classify};
use super::{ImportError, Importer, Input};
use crate::model::name::Name;
use crate::model::phrase::excerpt;
use crate::model::snapshot::{FORMAT, FORMAT_VERSION, Snapshot};
use crate::model::topology::Extent;
use crate::model::unmodelled::UnmodelledKind;

const UNRELATED: &str = "JSON that is not a snapshot, a definitions export, or a list of exchanges, queues, bindings or policies";

/// The fields of a top-level object, unparsed, so that a large export is never held as a tree.
struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    fn get<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// Of a vhost, or of one vhost's export. An import reads only the metadata, so that comes first.
    fn default_queue_type(&self) -> Option<Name> {
        let in_metadata = self
            .get::<Fields>("metadata")
            .and_then(|metadata| metadata.get("default_queue_type"));
        in_metadata.or_else(|| self.get("default_queue_type"))
    }
}

/// Reads the value at `offset`. Returns where it ends, and what it is if it is of no use.
pub(super) fn read(
    importer: &mut Importer,
    input: &Input,
    offset: usize,
    context: &Context,
) -> Result<(usize, Option<&'static str>), ImportError> {
    let value = first_value(input, offset)?;
    let end = input.offset_of(value.get()) + value.get().len();
    if value.get().starts_with('[') {
        let section = list(input, &parse::<Vec<_>>(input, value)?, context)?;
        let unused = section.is_none().then_some(UNRELATED);
        importer.sections.extend(section);
        return Ok((end, unused));
    }
    let fields = Fields(parse(input, value)?);
    let fail = |cause| input.error(offset, cause);
    if fields.get("format") == Some(FORMAT) {
        match fields.get::<u64>("version") {
            Some(FORMAT_VERSION) => {}
            Some(version) => {
                return Err(fail(format!(
                    "this is a snapshot of format {version}, and this release reads format {FORMAT_VERSION}; upgrade unrouted"
                )));
            }
            None => {
                return Err(fail(
                    "the snapshot does not state its format version".into(),
                ));
            }
        }
        let mut snapshot: Snapshot = parse(input, value)?;
        snapshot.restore_order();
        importer.snapshots.push((input.name.clone(), snapshot));
    } else if let Some(error) = fields.get::<String>("error") {
        let reason = fields.get::<String>("reason").unwrap_or_default();
        return Err(fail(format!(
            "the API answered with an error: {}",
            excerpt(&format!("{error} {reason}"), 100)
        )));
    } else if let (Some(items), Some(total)) = (
        fields.get::<Vec<&RawValue>>("items"),
        fields.get::<usize>("total_count"),
    ) {
        let Some(section) = list(input, &items, context)? else {
            return Ok((end, Some(UNRELATED)));
        };
        importer.sections.push(Section {
            page_of: Some((input.name.clone(), total)),
            ..section
        });
    } else if ["exchanges", "queues", "bindings", "policies", "vhosts"]
        .iter()
        .any(|part| fields.get::<Vec<Fields>>(part).is_some())
    {
        definitions(importer, input, &fields, context)?;
    } else {
        let single =
            list(input, &[value], &Context::default())?.filter(|_| fields.0.contains_key("vhost"));
        let Some(section) = single else {
            return Ok((end, Some(UNRELATED)));
        };
        importer.sections.push(Section {
            extent: Extent::Unread,
            ..section
        });
    }
    Ok((end, None))
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(from).map(Self)
    }
}

/// A reply that is known to be the whole list of its kind in its vhost.
pub(super) fn whole_reply(input: &Input, context: &Context) -> Result<Section, ImportError> {
    let items: Vec<&RawValue> = parse(input, first_value(input, 0)?)?;
    let kind = context.kind.ok_or_else(|| input.error(0, UNRELATED))?;
    section(
        input,
        &items,
        Section::new(kind, Format::Api, context.vhost.clone()),
    )
}

fn first_value(input: &Input, offset: usize) -> Result<&RawValue, ImportError> {
    let text = &input.text[offset..];
    match serde_json::Deserializer::from_str(text).into_iter().next() {
        Some(result) => result.map_err(|error| syntax_error(input, text, &error)),
        None => Err(input.error(offset, "it is empty")),
    }
}

fn parse<'a, T: Deserialize<'a>>(input: &Input, value: &'a RawValue) -> Result<T, ImportError> {
    serde_json::from_str(value.get()).map_err(|error| syntax_error(input, value.get(), &error))
}

fn syntax_error(input: &Input, text: &str, error: &serde_json::Error) -> ImportError {
    let line = text
        .split('\n')
        .nth(error.line().saturating_sub(1))
        .unwrap_or(text);
    let message = error.to_string();
    let cause = excerpt(
        message
            .rsplit_once(" at line ")
            .map_or(&message, |(cause, _)| cause),
        200,
    );
    let near = line.get(error.column().saturating_sub(1)..).unwrap_or(line);
    let cause = if error.is_eof() {
        format!("the JSON is cut short at column {}", error.column())
    } else if error.is_syntax()
        && ["${", "{{", "{%", "<%"]
            .iter()
            .any(|mark| line.contains(mark))
    {
        format!(
            "this is a template, not JSON: `{}` has not been filled in. Render it first",
            excerpt(line, 60)
        )
    } else if error.is_syntax() {
        format!(
            "invalid JSON at column {}, near `{}`: {cause}",
            error.column(),
            excerpt(near, 20)
        )
    } else {
        format!("unexpected JSON at column {}: {cause}", error.column())
    };
    input.error(input.offset_of(line), cause)
}

fn list(
    input: &Input,
    items: &[&RawValue],
    context: &Context,
) -> Result<Option<Section>, ImportError> {
    let record = |item: &&RawValue| serde_json::from_str(item.get()).ok().map(Record);
    let sample: Vec<Record> = items.iter().take(200).map_while(record).collect();
    let kind = match classify(&sample) {
        Some(Kind::Policies) if are_operator_policies(input, &sample, context) => {
            Some(Kind::OperatorPolicies)
        }
        Some(Kind::Exchanges | Kind::Queues) | None if context.kind.is_some() => context.kind,
        kind => kind.filter(|_| !context.unrelated),
    };
    let Some(kind) = kind else { return Ok(None) };
    let from_api =
        |record: &Record| record.0.contains_key("vhost") && !record.0.contains_key("source_name");
    let format = if sample.first().is_some_and(from_api) {
        Format::Api
    } else {
        Format::CtlJson
    };
    let mut section = section(
        input,
        items,
        Section::new(kind, format, context.vhost.clone()),
    )?;
    // Only a full list of bindings has the default exchange's. Without them it is one object's.
    if kind == Kind::Bindings && format == Format::Api && !section.has_default_bindings() {
        section.extent = Extent::Exported;
    }
    Ok(Some(section))
}

/// The two kinds of policy look alike in JSON. The command tells them apart, or else a file named for its endpoint.
fn are_operator_policies(input: &Input, policies: &[Record], context: &Context) -> bool {
    if let Some(kind) = context.kind {
        return kind == Kind::OperatorPolicies;
    }
    let file = input
        .name
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or_default()
        .to_lowercase()
        .replace('_', "-");
    let is_named_so = [
        "operator-policies",
        "list-operator-policies",
        "api-operator-policies",
    ]
    .iter()
    .any(|start| file.starts_with(start));
    let is_regular = |policy: &Record| {
        let has = |key| {
            policy
                .0
                .get("definition")
                .is_some_and(|definition| definition.get(key).is_some())
        };
        [
            "alternate-exchange",
            "dead-letter-exchange",
            "dead-letter-routing-key",
        ]
        .into_iter()
        .any(has)
    };
    is_named_so && !policies.iter().any(is_regular)
}

fn section(
    input: &Input,
    items: &[&RawValue],
    mut section: Section,
) -> Result<Section, ImportError> {
    for item in items {
        let record = Record(parse(input, item)?);
        section.add(&record).map_err(|cause| {
            input.error(
                input.offset_of(item.get()),
                format!("{cause} in {}", excerpt(item.get(), 120)),
            )
        })?;
    }
    Ok(section)
}

fn definitions(
    importer: &mut Importer,
    input: &Input,
    fields: &Fields<'_>,
    context: &Context,
) -> Result<(), ImportError> {
    let items = |part: &str| {
        fields.0.get(part).map_or(Ok(Vec::new()), |value| {
            parse::<Vec<&RawValue>>(input, value)
        })
    };
    let named = |part| fields.get::<Vec<Fields>>(part).unwrap_or_default();
    let vhost = fields
        .get::<Name>("original_vhost_name")
        .or_else(|| context.vhost.clone());
    let vhosts: Vec<Name> = named("vhosts")
        .iter()
        .filter_map(|vhost| vhost.get("name"))
        .collect();
    for own in named("vhosts") {
        importer
            .default_queue_types
            .extend(own.default_queue_type().map(|kind| (own.get("name"), kind)));
    }
    importer.default_queue_types.extend(
        fields
            .default_queue_type()
            .map(|kind| (vhost.clone(), kind)),
    );
    let new = |kind| Section {
        also_covers: vhosts.clone(),
        ..Section::new(kind, Format::Definitions, vhost.clone())
    };
    for (part, kind) in [
        ("exchanges", Kind::Exchanges),
        ("queues", Kind::Queues),
        ("bindings", Kind::Bindings),
        ("policies", Kind::Policies),
    ] {
        importer
            .sections
            .push(section(input, &items(part)?, new(kind))?);
    }
    let mut operator = new(Kind::OperatorPolicies);
    for parameter in named("parameters")
        .iter()
        .filter(|parameter| parameter.get("component") == Some("operator_policy"))
    {
        let mut record = Record(parameter.get("value").unwrap_or_default());
        record.0.extend(
            ["name", "vhost"]
                .into_iter()
                .filter_map(|field| Some((field.to_owned(), parameter.get(field)?))),
        );
        operator.add(&record).map_err(|cause| {
            ImportError::in_input(&input.name, format!("{cause} in an operator policy"))
        })?;
    }
    importer.sections.push(operator);
    add_unmodelled(importer, fields, vhost.as_ref());
    importer.version = importer
        .version
        .take()
        .or_else(|| fields.get("rabbitmq_version"))
        .or_else(|| fields.get("rabbit_version"));
    let is_cluster_name = |parameter: &&Fields| parameter.get("name") == Some("cluster_name");
    importer.cluster = importer.cluster.take().or_else(|| {
        named("global_parameters")
            .iter()
            .find(is_cluster_name)?
            .get("value")
    });
    Ok(())
}

fn add_unmodelled(importer: &mut Importer, fields: &Fields<'_>, unnamed_vhost: Option<&Name>) {
    for (part, component, kind) in [
        ("parameters", Some("shovel"), UnmodelledKind::Shovel),
        (
            "parameters",
            Some("federation-upstream"),
            UnmodelledKind::FederationUpstream,
        ),
        ("permissions", None, UnmodelledKind::Permission),
        ("topic_permissions", None, UnmodelledKind::TopicPermission),
    ] {
        let Some(objects) = fields.get::<Vec<Fields>>(part) else {
            continue;
        };
        let of_kind = objects
            .iter()
            .filter(|object| object.get("component") == component);
        let vhost_of = |object: &Fields| {
            object
                .get("vhost")
                .or_else(|| unnamed_vhost.cloned())
                .unwrap_or("/".into())
        };
        importer.unmodelled.add(kind, of_kind.map(vhost_of));
    }
}
