//! Serve a Rust script, which is the module `inner` of this crate.
#![allow(dead_code)]

use serde::ser::{self, Error as _, Serialize};
use serde_json::{json, Value};
use std::any::{type_name, Any};
use std::backtrace::Backtrace;
use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;

#[path = "orvanta-script.rs"]
mod inner;

/// An outcome that the model expects, for an error boundary to catch by its code.
#[derive(Debug, Clone)]
pub struct OrvantaBusinessError {
    pub code: String,
    pub message: String,
}

impl OrvantaBusinessError {
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

impl Display for OrvantaBusinessError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl Error for OrvantaBusinessError {}

/// The result as JSON text, or the fields of a failure.
pub type Reply = Result<String, Value>;

pub fn argument<'a, T: serde::Deserialize<'a>>(given: &'a Value, name: &str) -> Result<T, Value> {
    T::deserialize(&given[name]).map_err(
        |error| json!({"name": "ArgumentError", "message": format!("parameter {name:?}: {error}")}),
    )
}

pub fn returned<T: Serialize>(value: T) -> Reply {
    value.serialize(Finite).and_then(|()| serde_json::to_string(&value)).map_err(
        |error| json!({"name": "ResultError", "message": format!("the result is not JSON: {error}")}),
    )
}

pub fn failed<E: Debug + 'static>(error: E) -> Value {
    let any = &error as &dyn Any;
    let root: Option<&(dyn Error + 'static)> = None
        .or_else(|| any.downcast_ref::<anyhow::Error>().map(|e| e.as_ref()))
        .or_else(|| any.downcast_ref::<Box<dyn Error>>().map(|e| &**e))
        .or_else(|| any.downcast_ref::<Box<dyn Error + Send + Sync>>().map(|e| &**e as _))
        .or_else(|| any.downcast_ref::<OrvantaBusinessError>().map(|e| e as _));
    let chain: Vec<_> = std::iter::successors(root, |&link| link.source()).collect();
    let stack = format!("{error:?}");
    let text = any.downcast_ref::<String>().map(String::as_str).or(any.downcast_ref().copied());
    let (name, message) = match (root, text) {
        (Some(_), _) => ("Error", chain.iter().map(|e| e.to_string()).collect::<Vec<_>>().join(": ")),
        (_, Some(text)) => ("Error", text.to_string()),
        _ => (type_name::<E>().rsplit("::").next().unwrap_or("Error"), stack.clone()),
    };
    let business = chain.iter().find_map(|link| link.downcast_ref::<OrvantaBusinessError>());
    let name = if business.is_some() { "OrvantaBusinessError" } else { name };
    json!({"name": name, "message": message, "stack": stack, "code": business.map(|b| &b.code)})
}

static PANIC_STACK: Mutex<String> = Mutex::new(String::new());

fn panicked(thrown: Box<dyn Any + Send>) -> Value {
    let stack = std::mem::take(&mut *PANIC_STACK.lock().unwrap());
    let business = thrown.downcast_ref::<OrvantaBusinessError>();
    let message = None
        .or(thrown.downcast_ref::<String>().map(String::as_str))
        .or(thrown.downcast_ref::<&str>().copied())
        .or(business.map(|b| b.message.as_str()));
    json!({"name": "Panic", "message": message, "stack": stack, "code": business.map(|b| &b.code)})
}

fn main() -> std::io::Result<()> {
    // The guard opened these two descriptors for this program alone.
    let (requests, mut replies) = unsafe { (File::from_raw_fd(3), File::from_raw_fd(4)) };
    let folder = std::env::current_dir()?;
    panic::set_hook(Box::new(|info| {
        let trace = Backtrace::force_capture().to_string();
        let own = trace.split("inner::orvanta_call").next().unwrap_or_default();
        *PANIC_STACK.lock().unwrap() = format!("{info}\n{own}");
    }));
    replies.write_all(b"up\nloaded {}\n")?;
    for request in BufReader::new(requests).lines() {
        let reply = serde_json::from_str::<Value>(&request?)
            .map_err(|error| json!({"name": "ArgumentError", "message": error.to_string()}))
            .and_then(|given| {
                panic::catch_unwind(AssertUnwindSafe(|| inner::orvanta_call(&given)))
                    .unwrap_or_else(|thrown| Err(panicked(thrown)))
            });
        std::io::stdout().flush()?;
        std::env::set_current_dir(&folder)?;
        let line = match reply {
            Ok(result) => format!("result {result}\n"),
            Err(failure) => format!("error {failure}\n"),
        };
        replies.write_all(line.as_bytes())?;
    }
    Ok(())
}

/// Refuses NaN and infinity, for which serde_json would write null.
struct Finite;

type Checked = Result<(), serde_json::Error>;

macro_rules! accept {
    ($($method:ident($($kind:ty),*))*) => {
        $(fn $method(self, $(_: $kind),*) -> Checked { Ok(()) })*
    };
}

macro_rules! descend {
    ($($method:ident($($kind:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $kind,)* value: &T) -> Checked {
            value.serialize(Finite)
        })*
    };
}

macro_rules! open {
    ($($compound:ident: $method:ident($($kind:ty),*))*) => {
        $(type $compound = Self;
        fn $method(self, $(_: $kind),*) -> Result<Self, serde_json::Error> { Ok(self) })*
    };
}

macro_rules! members {
    ($($compound:ident { $($method:ident($($kind:ty),*))* })*) => {
        $(impl ser::$compound for Finite {
            type Ok = ();
            type Error = serde_json::Error;
            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $kind,)* value: &T) -> Checked {
                value.serialize(Finite)
            })*
            fn end(self) -> Checked { Ok(()) }
        })*
    };
}

type Name = &'static str;

impl ser::Serializer for Finite {
    type Ok = ();
    type Error = serde_json::Error;

    fn serialize_f32(self, value: f32) -> Checked {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Checked {
        let refusal = || serde_json::Error::custom(format!("{value} is not a JSON number"));
        value.is_finite().then_some(()).ok_or_else(refusal)
    }

    accept! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(Name)
        serialize_unit_variant(Name, u32, Name)
    }
    descend! {
        serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }
    open! {
        SerializeSeq: serialize_seq(Option<usize>)
        SerializeTuple: serialize_tuple(usize)
        SerializeTupleStruct: serialize_tuple_struct(Name, usize)
        SerializeTupleVariant: serialize_tuple_variant(Name, u32, Name, usize)
        SerializeMap: serialize_map(Option<usize>)
        SerializeStruct: serialize_struct(Name, usize)
        SerializeStructVariant: serialize_struct_variant(Name, u32, Name, usize)
    }
}

members! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
