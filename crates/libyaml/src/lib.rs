//! A safe wrapper around libyaml's event parser. It is a crate of its own so that those that read input can forbid `unsafe`.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// A line and a column, both counted from 1.
pub type LineAndColumn = (usize, usize);

pub struct YamlError {
    pub message: String,
    pub place: ErrorPlace,
}

pub enum ErrorPlace {
    At(LineAndColumn),
    /// The offset of a byte that YAML does not allow.
    Byte(usize),
}

pub enum YamlEvent {
    Scalar {
        text: String,
        is_plain: bool,
        labels: Labels,
    },
    ListStart(Labels),
    MapStart(Labels),
    /// Of a list or a map.
    End,
    Alias(String),
    /// The start of the stream, or the start or end of a document.
    Boundary,
    StreamEnd,
}

#[derive(Default)]
pub struct Labels {
    pub anchor: Option<String>,
    /// In full: `!Sub`, or `tag:yaml.org,2002:str`.
    pub tag: Option<String>,
}

pub struct YamlParser<'a> {
    /// libyaml's parser. It points to itself, so it stays at one address and is reached only through this pointer.
    raw: *mut unsafe_libyaml::yaml_parser_t,
    owned: PhantomData<(&'a str, unsafe_libyaml::yaml_parser_t)>,
}

impl<'a> YamlParser<'a> {
    pub fn new(text: &'a str) -> Self {
        let raw = Box::into_raw(Box::new(MaybeUninit::<unsafe_libyaml::yaml_parser_t>::uninit())).cast();
        // SAFETY: `raw` has room for a parser, which the first call fills in. It cannot fail, since this port aborts
        // when memory runs out. `text` outlives the parser.
        unsafe {
            _ = unsafe_libyaml::yaml_parser_initialize(raw);
            unsafe_libyaml::yaml_parser_set_encoding(raw, unsafe_libyaml::YAML_UTF8_ENCODING);
            unsafe_libyaml::yaml_parser_set_input_string(raw, text.as_ptr(), text.len() as u64);
        }
        Self { raw, owned: PhantomData }
    }

    pub fn next_event(&mut self) -> Result<(YamlEvent, LineAndColumn), YamlError> {
        let mut event = MaybeUninit::<unsafe_libyaml::yaml_event_t>::uninit();
        // SAFETY: the parser is initialised. A call that succeeds fills in the event, which is copied and then freed.
        unsafe {
            if unsafe_libyaml::yaml_parser_parse(self.raw, event.as_mut_ptr()).fail {
                return Err(self.error());
            }
            let found = (copy(event.assume_init_ref()), mark_of(event.assume_init_ref().start_mark));
            unsafe_libyaml::yaml_event_delete(event.as_mut_ptr());
            Ok(found)
        }
    }

    fn error(&self) -> YamlError {
        // SAFETY: the parser is initialised, and its messages are null or static C strings.
        let (parser, problem, context) = unsafe {
            let parser = &*self.raw;
            (parser, string(parser.problem.cast()), string(parser.context.cast()))
        };
        let place = match parser.error {
            unsafe_libyaml::YAML_READER_ERROR => ErrorPlace::Byte(parser.problem_offset as usize),
            _ => ErrorPlace::At(mark_of(parser.problem_mark)),
        };
        let (line, _) = mark_of(parser.context_mark);
        let context = context.map(|context| format!(" {context} that starts on line {line}")).unwrap_or_default();
        YamlError { message: problem.unwrap_or_default() + &context, place }
    }
}

impl Drop for YamlParser<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` came from a box of this type in `new`, and is not used again.
        unsafe {
            unsafe_libyaml::yaml_parser_delete(self.raw);
            drop(Box::from_raw(self.raw.cast::<MaybeUninit<unsafe_libyaml::yaml_parser_t>>()));
        }
    }
}

/// # Safety
/// The event is one that the parser returned, and has not been freed.
unsafe fn copy(event: &unsafe_libyaml::yaml_event_t) -> YamlEvent {
    // SAFETY: the type says which member of the union is set. Anchors and tags are null or C strings, and a scalar's
    // value has `length` bytes.
    unsafe {
        let labels = |anchor, tag| Labels { anchor: string(anchor), tag: string(tag) };
        let data = &event.data;
        match event.type_ {
            unsafe_libyaml::YAML_SCALAR_EVENT => {
                let bytes = std::slice::from_raw_parts(data.scalar.value, data.scalar.length as usize);
                YamlEvent::Scalar {
                    text: String::from_utf8_lossy(bytes).into_owned(),
                    is_plain: data.scalar.style == unsafe_libyaml::YAML_PLAIN_SCALAR_STYLE,
                    labels: labels(data.scalar.anchor, data.scalar.tag),
                }
            }
            unsafe_libyaml::YAML_SEQUENCE_START_EVENT => {
                YamlEvent::ListStart(labels(data.sequence_start.anchor, data.sequence_start.tag))
            }
            unsafe_libyaml::YAML_MAPPING_START_EVENT => {
                YamlEvent::MapStart(labels(data.mapping_start.anchor, data.mapping_start.tag))
            }
            unsafe_libyaml::YAML_SEQUENCE_END_EVENT | unsafe_libyaml::YAML_MAPPING_END_EVENT => YamlEvent::End,
            unsafe_libyaml::YAML_ALIAS_EVENT => YamlEvent::Alias(string(data.alias.anchor).unwrap_or_default()),
            unsafe_libyaml::YAML_STREAM_END_EVENT | unsafe_libyaml::YAML_NO_EVENT => YamlEvent::StreamEnd,
            _ => YamlEvent::Boundary,
        }
    }
}

/// # Safety
/// The pointer is null, or points to a C string.
unsafe fn string(pointer: *const u8) -> Option<String> {
    // SAFETY: as the caller promises.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer.cast()) }.to_string_lossy().into_owned())
}

fn mark_of(mark: unsafe_libyaml::yaml_mark_t) -> LineAndColumn {
    (mark.line as usize + 1, mark.column as usize + 1)
}
