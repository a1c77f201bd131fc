//! The commands that a page shows, with their output.
//!
//! A command is a line of a shell's code block, or a table's cell that is nothing but a call of
//! `auxtrace`. In a block that has prompts, the other lines are output. So is a `text` block that
//! comes straight after a command.

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::Page;

pub struct Example {
    pub line: String,
    pub output: Vec<String>,
}

pub fn of(page: &Page) -> Vec<Example> {
    let mut examples = Vec::new();
    let events: Vec<_> = page.events().collect();
    for (index, event) in events.iter().enumerate() {
        match (event, &events[index + 1..]) {
            (Event::Start(Tag::CodeBlock(kind)), rest) => {
                let text = text_at(rest);
                let language = if let CodeBlockKind::Fenced(name) = kind { name } else { "" };
                if matches!(language, "" | "sh" | "bash" | "console") {
                    examples.extend(in_block(&text));
                } else if language == "text"
                    && events[..index].last() == Some(&Event::End(TagEnd::CodeBlock))
                    && let Some(example) = examples.last_mut()
                {
                    example.output.extend(text.lines().map(String::from));
                }
            }
            (Event::Start(Tag::TableCell), [Event::Code(code), Event::End(_), ..])
                if code.trim_start_matches("sudo ").starts_with("auxtrace ") =>
            {
                examples.extend(in_block(code));
            }
            _ => {}
        }
    }
    examples
}

fn text_at(events: &[Event]) -> String {
    let parts =
        events.iter().map_while(|it| if let Event::Text(it) = it { Some(it) } else { None });
    parts.map(|part| &**part).collect()
}

fn in_block(text: &str) -> Vec<Example> {
    let has_prompts = text.lines().any(|line| line.starts_with("$ "));
    let mut examples: Vec<Example> = Vec::new();
    for line in text.replace("\\\n", " ").lines() {
        if let Some(command) = if has_prompts { line.strip_prefix("$ ") } else { Some(line) } {
            let command = command.split(" # ").next().unwrap().trim().trim_end_matches(" &");
            examples.push(Example { line: command.into(), output: Vec::new() });
        } else if let Some(example) = examples.last_mut() {
            example.output.push(line.into());
        }
    }
    examples
}
