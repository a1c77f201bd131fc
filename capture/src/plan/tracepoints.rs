//! Tracepoints: finding them in tracefs, their filters, and the formats that readers will need.

use std::io::ErrorKind;

use auxtrace_perf_data::TracingData;

use super::spec::{self, Spec};
use crate::doctor::{Fault, faults};
use crate::machine::{Folder, Machine, page_size};
use crate::options::Options;

const SUGGESTIONS: usize = 12;

/// The events that were asked for, with a [`Spec`] for each tracepoint that a pattern matches.
pub(super) struct Expanded {
    pub specs: Vec<Spec>,
    /// Without the filters that went to tracepoints.
    pub options: Options,
    /// The `TRACING_DATA` section, if there are tracepoints.
    pub tracing_data: Option<Vec<u8>>,
}

pub(super) fn expand(options: &Options, machine: &Machine) -> Result<Expanded, Fault> {
    let mut options = options.clone();
    let mut written = spec::parse(&options.events)?;
    take_filters(&mut options, &mut written)?;
    let Some(first) = written.iter().find(|spec| spec.is_tracepoint()) else {
        return Ok(Expanded { specs: written, options, tracing_data: None });
    };
    let tracefs = machine.tracefs(&first.name)?;
    let (mut specs, mut formats) = (Vec::new(), Vec::new());
    for spec in &written {
        let Some((systems, events)) = spec.name.split_once(':').filter(|_| spec.is_tracepoint())
        else {
            specs.push(spec.clone());
            continue;
        };
        // In user space alone, most tracepoints would silently never fire.
        if let Some(fault) = faults::kernel_forbidden(machine).filter(|_| spec.modifiers != "u") {
            return Err(fault);
        }
        let is_alone = written.iter().filter(|other| other.group == spec.group).count() == 1;
        for (system, event) in matching(&tracefs, systems, events)? {
            let name = format!("{system}:{event}");
            let (id, format) = read_format(&tracefs, &system, &event)?;
            formats.push((system, format));
            specs.push(Spec {
                text: spec.text.replacen(&spec.name, &name, 1),
                name,
                tracepoint: Some(id),
                group: if is_alone { written.len() + specs.len() } else { spec.group },
                ..spec.clone()
            });
        }
    }
    formats.sort();
    formats.dedup();
    Ok(Expanded { specs, options, tracing_data: Some(describe(&tracefs, &formats)) })
}

/// As in perf, a filter belongs to the `-e` before it, and several must all hold.
fn take_filters(options: &mut Options, specs: &mut [Spec]) -> Result<(), Fault> {
    for (index, filter) in std::mem::take(&mut options.filters).into_iter().enumerate() {
        let place = options.filter_places.get(index).copied().unwrap_or(usize::MAX);
        let count = |lists: usize| spec::parse(&options.events[..lists]).map(|specs| specs.len());
        let lists = place.min(options.events.len());
        let owners = &mut specs[count(lists.saturating_sub(1))?..count(lists)?];
        if !owners.last().is_some_and(Spec::is_tracepoint) {
            options.filters.push(filter);
            continue;
        }
        for spec in owners.iter_mut().filter(|spec| spec.is_tracepoint()) {
            spec.filter = Some(match spec.filter.take() {
                Some(earlier) => format!("({earlier}) && ({filter})"),
                None => filter.clone(),
            });
        }
    }
    Ok(())
}

fn matching(tracefs: &Folder, systems: &str, events: &str) -> Result<Vec<(String, String)>, Fault> {
    let folder = tracefs.join("events");
    let events_of = |system: &String| -> Vec<(String, String)> {
        let has_id = |event: &String| {
            let id = folder.join(system).join(event).bytes("id");
            id.err().is_none_or(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        let names = folder.names(system).into_iter();
        names.filter(has_id).map(|event| (system.clone(), event)).collect()
    };
    let names = folder.names("");
    let near: Vec<_> = names.iter().filter(|it| matches(systems, it)).flat_map(events_of).collect();
    let found: Vec<_> = near.iter().filter(|it| matches(events, &it.1)).cloned().collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let shared = |name: &str| name.bytes().zip(events.bytes()).take_while(|(a, b)| a == b).count();
    let mut near: Vec<_> = near.iter().map(|(_, event)| event.as_str()).collect();
    near.sort_by_key(|event| std::cmp::Reverse(shared(event)));
    near.truncate(SUGGESTIONS);
    let fix = if near.is_empty() {
        "choose one from tracefs's `available_events`; a module's are there once it is loaded"
            .into()
    } else {
        format!("the nearest in {systems} are: {}", near.join(", "))
    };
    Err(Fault::new(format!("there is no tracepoint `{systems}:{events}`"), fix))
}

/// Whether `name` fits `pattern`, in which `*` is any text and `?` any character.
fn matches(pattern: &str, name: &str) -> bool {
    // Whether the pattern so far fits each prefix of the name.
    let mut fits: Vec<_> = (0..=name.len()).map(|length| length == 0).collect();
    for wanted in pattern.bytes() {
        let before = fits.clone();
        fits[0] &= wanted == b'*';
        for (at, byte) in name.bytes().enumerate() {
            fits[at + 1] = match wanted {
                b'*' => fits[at] || before[at + 1],
                _ => before[at] && (wanted == b'?' || wanted == byte),
            };
        }
    }
    fits[name.len()]
}

fn read_format(tracefs: &Folder, system: &str, event: &str) -> Result<(u64, Vec<u8>), Fault> {
    let folder = tracefs.join("events").join(system).join(event);
    let unreadable = |why: String| {
        let problem = format!("cannot read the tracepoint {system}:{event} in tracefs: {why}");
        Fault::new(problem, "run as root")
    };
    let format = folder.bytes("format").map_err(|error| unreadable(error.to_string()))?;
    Ok((folder.parse("id").ok_or_else(|| unreadable("it gives no id".into()))?, format))
}

fn describe(tracefs: &Folder, formats: &[(String, Vec<u8>)]) -> Vec<u8> {
    let [page, event, strings] = ["events/header_page", "events/header_event", "printk_formats"]
        .map(|path| tracefs.bytes(path).unwrap_or_default());
    let mut data = TracingData::default();
    (data.long_size, data.page_size) = (size_of::<usize>() as u8, page_size() as u32);
    (data.header_page, data.header_event, data.strings) = (&page, &event, &strings);
    data.formats = formats.iter().map(|(system, text)| (system.as_bytes(), &text[..])).collect();
    data.encode()
}
