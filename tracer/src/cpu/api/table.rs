//! The table from the name of a C function to the Rust function that answers it. No other code looks at names.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::arguments::{Argument, Arguments};
use super::message::Call;
use crate::cpu::context::{Answer, Current, Failure};

#[derive(Default)]
pub(super) struct Table(FxHashMap<String, Entry>);

/// A [`Function`] together with the decoding of its arguments.
type Answerer = Rc<dyn Fn(&mut Current, &mut Arguments<'_>) -> Answer>;

#[derive(Clone)]
struct Entry {
    answer: Answerer,
    /// Takes the arguments, and does nothing with them.
    take_arguments: fn(&mut Arguments<'_>),
    is_async: bool,
    while_busy: WhileBusy,
    is_exempt_from_sticky_errors: bool,
    /// Unless this says otherwise, a call of the runtime needs a context, and one of the driver only the driver.
    needs: Option<Needs>,
}

/// What must be there before a call is carried out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Needs {
    Nothing,
    /// `cuInit` has been called.
    Driver,
    /// The thread has a current context.
    Context,
    /// That context is the primary one.
    PrimaryContext,
}

/// What becomes of a call that arrives while a kernel is waiting for the host.
#[derive(Clone, Copy, Default)]
pub(super) enum WhileBusy {
    /// Its thread waits until the kernel has ended.
    #[default]
    Waits,
    /// It returns `cudaErrorNotReady`.
    IsNotReady,
    /// It returns at once, and is carried out when the kernel has ended.
    IsQueued,
    /// It is queued unless one of its first two arguments points to pageable memory, for which CUDA may wait too.
    IsQueuedCopy,
    /// It is queued with a copy of its arguments, unless it is its kernel's first launch. CUDA may wait for that too,
    /// since it loads kernels lazily.
    IsQueuedLaunch,
}

/// A function that takes the current context, and then the parameters of a C function in their order.
pub(super) trait Function<Parameters>: Copy + 'static {
    fn call(self, cuda: &mut Current, arguments: &mut Arguments<'_>) -> Answer;

    fn take_arguments(arguments: &mut Arguments<'_>);
}

/// Implements [`Function`] for this many parameters, and for any fewer.
macro_rules! functions {
    ($($first:ident $(, $rest:ident)*)?) => {
        impl<F, $($first: Argument $(, $rest: Argument)*)?> Function<($($first, $($rest,)*)?)> for F
        where
            F: Fn(&mut Current, $($first $(, $rest)*)?) -> Answer + Copy + 'static,
        {
            fn call(self, cuda: &mut Current, _arguments: &mut Arguments<'_>) -> Answer {
                self(cuda, $(_arguments.take::<$first>() $(, _arguments.take::<$rest>())*)?)
            }

            fn take_arguments(_arguments: &mut Arguments<'_>) {
                $(_arguments.take::<$first>(); $(_arguments.take::<$rest>();)*)?
            }
        }
        $(functions!($($rest),*);)?
    };
}
functions!(P1, P2, P3, P4, P5, P6, P7, P8, P9);

impl Table {
    /// Lets `function` answer the calls in `names`, which are separated by spaces. It may leave out the last parameters.
    pub(super) fn add<P>(&mut self, names: &str, function: impl Function<P>) {
        self.add_nonblocking(names, WhileBusy::Waits, function);
    }

    /// Like [`Table::add`], for calls that must not wait for a kernel.
    pub(super) fn add_nonblocking<P>(&mut self, names: &str, while_busy: WhileBusy, function: impl Function<P>) {
        names.split(' ').for_each(|name| self.insert(name.to_owned(), while_busy, false, function));
    }

    /// Adds a call and its `Async` twin. The last parameter of `function` is an [`Order`](super::arguments::Order).
    pub(super) fn add_with_async<P>(&mut self, name: &str, function: impl Function<P>) {
        self.add(name, function);
        self.insert(format!("{name}Async"), WhileBusy::Waits, true, function);
    }

    pub(super) fn set_while_busy(&mut self, while_busy: WhileBusy, names: &str) {
        for name in names.split(' ') {
            self.0.get_mut(name).expect("the call has been added").while_busy = while_busy;
        }
    }

    /// Gives the function of the call `known`, if it has one, to the call `name` as well.
    pub(super) fn alias(&mut self, name: &str, known: &str) {
        self.0.get(known).cloned().into_iter().for_each(|entry| self.insert_entry(name.to_owned(), entry));
    }

    fn insert<P, F: Function<P>>(&mut self, name: String, while_busy: WhileBusy, is_async: bool, function: F) {
        let entry = Entry {
            answer: Rc::new(move |cuda, arguments| function.call(cuda, arguments)),
            take_arguments: F::take_arguments,
            is_async,
            while_busy,
            is_exempt_from_sticky_errors: false,
            needs: None,
        };
        self.insert_entry(name, entry);
    }

    fn insert_entry(&mut self, name: String, entry: Entry) {
        debug_assert!(!self.0.contains_key(&name), "{name} has two functions");
        self.0.insert(name, entry);
    }

    /// Answers `call` with the function of the call `name`.
    pub(super) fn answer_as(self: &Rc<Self>, cuda: &mut Current, name: &str, call: &Call) -> Answer {
        let entry = self.0.get(name).ok_or_else(|| Failure::unsupported(format_args!("calls {}", call.name())))?;
        (entry.answer)(cuda, &mut Arguments::new(self, call, entry.is_async))
    }

    /// The arguments of a call, for a message. A `dim3` counts as three.
    pub(super) fn arguments_of(self: &Rc<Self>, call: &Call) -> Vec<String> {
        let Some(entry) = self.0.get(call.name()) else { return Vec::new() };
        let mut arguments = Arguments::new(self, call, entry.is_async);
        (entry.take_arguments)(&mut arguments);
        arguments.taken.iter().map(ToString::to_string).collect()
    }

    pub(super) fn set_needs(&mut self, needs: Needs, names: &str) {
        names.split(' ').for_each(|name| self.0.get_mut(name).expect("the call has been added").needs = Some(needs));
    }

    /// A call that we lack needs nothing, so that it is always reported.
    pub(super) fn needs(&self, call: &Call) -> Needs {
        let usual = if call.is_of_driver() { Needs::Driver } else { Needs::Context };
        self.0.get(call.name()).map_or(Needs::Nothing, |entry| entry.needs.unwrap_or(usual))
    }

    /// Lets calls that have been added go on working after a kernel has failed. All others then return its error.
    pub(super) fn exempt_from_sticky_errors(&mut self, names: &str) {
        for name in names.split(' ') {
            self.0.get_mut(name).expect("the call has been added").is_exempt_from_sticky_errors = true;
        }
    }

    pub(super) fn is_exempt_from_sticky_errors(&self, call: &Call) -> bool {
        self.0.get(call.name()).is_some_and(|entry| entry.is_exempt_from_sticky_errors)
    }

    pub(super) fn while_busy(&self, call: &Call) -> WhileBusy {
        self.0.get(call.name()).map(|entry| entry.while_busy).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    include!("stand_in/braces.rs");

    #[test]
    fn the_stand_in_exports_every_call_that_has_a_function() {
        let mut table = Table::default();
        super::super::runtime::add_calls(&mut table);
        super::super::driver::add_calls(&mut table);
        super::super::cublas::add_calls(&mut table);
        let lists = [
            include_str!("stand_in/calls.txt"),
            include_str!("stand_in/driver_calls.txt"),
            include_str!("stand_in/cublas_calls.txt"),
            include_str!("stand_in/cublas_lt_calls.txt"),
            // cublas.c defines this one.
            "cublasLtGetVersion",
        ];
        let exported: Vec<_> = lists.into_iter().flat_map(str::split_whitespace).flat_map(expand).collect();
        let missing: Vec<_> = table.0.keys().filter(|name| !exported.contains(name)).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
