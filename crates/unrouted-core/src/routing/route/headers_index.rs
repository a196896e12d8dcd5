//! Rules out most bindings of a headers exchange without testing them.
//!
//! A *condition* is an argument of a binding that names a header and its value. A binding's
//! *position* is its index in the exchange's list.

use foldhash::HashMap;

use super::headers::{XMatch, as_float, conditions};
use crate::model::name::Name;
use crate::model::topology::Binding;
use crate::model::value::{Table, Value};

/// A condition, so rough that every header which meets it looks the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sought<'a> {
    Text(&'a [u8], &'a [u8]),
    /// The bits of the number as a float, whatever its type.
    Number(&'a [u8], u64),
    AnyValue(&'a [u8]),
}

impl<'a> Sought<'a> {
    fn of((name, value): &'a (Name, Value)) -> Self {
        match (value.as_text(), as_float(value)) {
            (Some(text), _) => Self::Text(name, text),
            (_, Some(number)) => Self::number(name, number),
            _ => Self::AnyValue(name),
        }
    }

    fn number(name: &'a [u8], number: f64) -> Self {
        // The sum turns -0.0 into 0.0.
        Self::Number(name, (number + 0.0).to_bits())
    }
}

#[derive(Default)]
pub(super) struct HeadersIndex<'a> {
    by_condition: HashMap<Sought<'a>, Vec<u32>>,
    without_conditions: Vec<u32>,
}

impl<'a> HeadersIndex<'a> {
    pub(super) fn new(bindings: &'a [Binding]) -> Self {
        let sought_by = |binding: &'a Binding| conditions(&binding.arguments).map(Sought::of);
        let mut uses = HashMap::<Sought, usize>::default();
        for sought in bindings.iter().flat_map(sought_by) {
            *uses.entry(sought).or_default() += 1;
        }
        let mut index = Self::default();
        for (binding, position) in bindings.iter().zip(0..) {
            let mut entries: Vec<Sought> = sought_by(binding).collect();
            // If all conditions must hold, one is enough to rule the binding out.
            if !XMatch::of(&binding.arguments).any {
                entries.sort_by_key(|sought| uses[sought]);
                entries.truncate(1);
            }
            if entries.is_empty() {
                index.without_conditions.push(position);
            }
            for sought in entries {
                index.by_condition.entry(sought).or_default().push(position);
            }
        }
        index
    }

    /// The sorted positions of all bindings that match, and of some that do not.
    pub(super) fn candidates(&self, headers: &Table) -> Vec<u32> {
        let mut found = self.without_conditions.clone();
        let mut add = |sought| found.extend(self.by_condition.get(&sought).into_iter().flatten());
        for header @ (name, value) in headers.iter() {
            add(Sought::AnyValue(name));
            add(Sought::of(header));
            if let Value::Timestamp(seconds) = value {
                add(Sought::number(name, (i128::from(*seconds) * 1000) as f64));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::model::topology::Destination;
    use crate::routing::route::headers::{NumberComparison, matches};

    fn tables() -> impl Strategy<Value = Table> {
        let json = serde_json::json!({"a": 0, "b": -0.0, "c": 1, "d": 1.0, "e": 1000, "f": "1", "g": true});
        let plain = Table::from_json(json.as_object().unwrap());
        let mut values: Vec<Value> = plain.iter().map(|(_, value)| value.clone()).collect();
        values.extend([Value::Void, Value::Timestamp(1), Value::Binary("1".into())]);
        let fields = prop::collection::vec((select(vec!["a", "b", "x-c"]), select(values)), 0..3);
        fields.prop_map(|fields| {
            let add = |table: Table, (name, value)| table.with(name, value);
            fields.into_iter().fold(Table::default(), add)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]
        #[test]
        fn no_matching_binding_is_ruled_out(
            arguments in tables(),
            mode in select(vec!["all", "any", "all-with-x", "any-with-x"]),
            headers in tables(),
        ) {
            let arguments = arguments.with("x-match", Value::LongStr(mode.into()));
            let bindings = [Binding::new("", Destination::queue("q"), arguments)];
            for comparison in [NumberComparison::ByType, NumberComparison::ByValue] {
                if matches(&bindings[0].arguments, &headers, comparison) {
                    prop_assert_eq!(HeadersIndex::new(&bindings).candidates(&headers), [0]);
                }
            }
        }
    }
}
