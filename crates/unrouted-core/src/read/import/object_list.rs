//! One list of exchanges, queues, bindings or policies, as one input gave it.
//!
//! An input is one file or one reply of the management API.

use std::collections::BTreeMap;

use super::columns::ObjectKind;
use super::fields::{FieldError, ImportedObject, ObjectFields, SourceFormat};
use super::input::InputText;
use super::refusals;
use crate::model::file_fault::{DefinedObject, FileFaultKind};
use crate::model::name::{Interner, Name};
use crate::model::topology::Extent;

pub(super) struct ObjectList {
    /// What messages call the input that gave the list.
    pub(super) input_name: String,
    pub(super) kind: ObjectKind,
    pub(super) format: SourceFormat,
    /// How complete the list is in each of its vhosts.
    pub(super) extent: Extent,
    /// Further vhosts that the list is about, although it may have no object in them.
    pub(super) other_vhosts: Vec<Name>,
    /// Set if the list is one page of a longer reply.
    pub(super) page: Option<PageOfReply>,
    /// Whether the list is `rabbitmqctl list_bindings` without the `arguments` column.
    pub(super) lacks_arguments: bool,
    /// The objects by vhost. `None` has those whose vhost the input does not give.
    pub(super) objects: BTreeMap<Option<Name>, Vec<ImportedObject>>,
    /// What the broker would not take, if the list is from definitions.
    pub(super) refusals: Vec<ListedRefusal>,
    /// The vhost of the objects that do not name one, if the input gives it.
    default_vhost: Option<Name>,
    interner: Interner,
}

pub(super) struct ListedRefusal {
    pub(super) vhost: Option<Name>,
    pub(super) object: DefinedObject,
    pub(super) kind: FileFaultKind,
    pub(super) why: String,
}

pub(super) struct PageOfReply {
    /// How many objects all the pages have together.
    pub(super) total_count: usize,
}

impl ObjectList {
    pub(super) fn new(
        input: &InputText,
        kind: ObjectKind,
        format: SourceFormat,
        default_vhost: Option<Name>,
    ) -> Self {
        let extent = if format == SourceFormat::Definitions {
            Extent::Exported
        } else {
            Extent::Whole
        };
        Self {
            input_name: input.name.clone(),
            refusals: Vec::new(),
            kind,
            format,
            extent,
            other_vhosts: Vec::new(),
            page: None,
            lacks_arguments: false,
            objects: BTreeMap::new(),
            default_vhost,
            interner: Interner::default(),
        }
    }

    pub(super) fn add(&mut self, fields: &ObjectFields) -> Result<(), FieldError> {
        let mut object = fields.to_object(self.kind, self.format)?;
        // Many bindings have the same source or destination, so they share those names' memory.
        if let ImportedObject::Binding(imported) = &mut object {
            imported.source = self.interner.name(&imported.source);
            let destination = &mut imported.binding.destination;
            destination.name = self.interner.name(&destination.name);
        }
        let vhost = fields
            .optional_name("vhost")
            .or_else(|| self.default_vhost.clone());
        if self.format == SourceFormat::Definitions {
            for (kind, why) in refusals::of_object(&object, fields) {
                self.refusals.push(ListedRefusal {
                    vhost: vhost.clone(),
                    object: object.identity(),
                    kind,
                    why,
                });
            }
        }
        self.objects.entry(vhost).or_default().push(object);
        Ok(())
    }

    pub(super) fn object_count(&self) -> usize {
        self.objects.values().map(Vec::len).sum()
    }

    pub(super) fn has_bindings_of_default_exchange(&self) -> bool {
        self.objects.values().flatten().any(|object| match object {
            ImportedObject::Binding(imported) => imported.source.is_empty(),
            _ => false,
        })
    }

    pub(super) fn has_objects_without_vhost(&self) -> bool {
        self.objects.contains_key(&None)
    }

    /// Every vhost that the input names for this list. A name can occur more than once.
    pub(super) fn named_vhosts(&self) -> impl Iterator<Item = &Name> {
        let of_objects = self.objects.keys().flatten();
        of_objects
            .chain(&self.default_vhost)
            .chain(&self.other_vhosts)
    }
}
