//! The `main` and `test` attributes. Use them through `gmpscope_rt`.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::{Error, Expr, ItemFn, LitStr, ReturnType};

/// Runs an `async fn main` as the first goroutine of a new runtime.
#[proc_macro_attribute]
pub fn main(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Kind::Main, options.into(), function.into())
}

/// Runs an `async fn` as a test that also fails on a leak or a deadlock.
#[proc_macro_attribute]
pub fn test(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Kind::Test, options.into(), function.into())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Main,
    Test,
}

fn expand(kind: Kind, options: Tokens, function: Tokens) -> TokenStream {
    rewrite(kind, options, function).unwrap_or_else(Error::into_compile_error).into()
}

fn rewrite(kind: Kind, options: Tokens, function: Tokens) -> syn::Result<Tokens> {
    let settings = settings(kind, options)?;
    let ItemFn { attrs, vis, mut sig, block, .. } = syn::parse2(function)?;
    if sig.asyncness.take().is_none() {
        return Err(Error::new_spanned(sig.fn_token, "this function must be `async`"));
    }
    if !sig.inputs.is_empty() {
        return Err(Error::new_spanned(sig.inputs, "this function cannot take arguments"));
    }

    // The result is reported inside the goroutine, since the usual `Box<dyn Error>` is not `Send`.
    let (future, output) = match std::mem::replace(&mut sig.output, ReturnType::Default) {
        ReturnType::Default => (quote!(async #block), quote!()),
        ReturnType::Type(_, result) => (
            quote!(async { <#result as ::std::process::Termination>::report(async #block.await) }),
            quote!(-> ::std::process::ExitCode),
        ),
    };
    // Spanned, so that traces and dumps point at the function and not at the attribute.
    let run = match kind {
        Kind::Main => quote_spanned! {sig.ident.span()=>
            ::gmpscope_rt::Runtime::builder() #settings .build()
                .unwrap_or_else(|error| panic!("cannot start the runtime: {error}"))
                .block_on(#future)
        },
        Kind::Test => quote_spanned! {sig.ident.span()=>
            ::gmpscope_rt::testing::Check::new() #settings .run(#future)
        },
    };
    let test = (kind == Kind::Test).then(|| quote!(#[::core::prelude::v1::test]));
    Ok(quote!(#test #(#attrs)* #vis #sig #output { #run }))
}

/// The builder calls that the attribute's options stand for.
fn settings(kind: Kind, options: Tokens) -> syn::Result<Tokens> {
    let mut calls = Tokens::new();
    let parser = syn::meta::parser(|option| {
        calls.extend(if option.path.is_ident("procs") {
            let procs: Expr = option.value()?.parse()?;
            quote!(.procs(#procs))
        } else if option.path.is_ident("tokio") {
            quote!(.tokio_context())
        } else if option.path.is_ident("ignore_leak") && kind == Kind::Test {
            let function: LitStr = option.value()?.parse()?;
            quote!(.ignore(#function))
        } else {
            let for_tests = if kind == Kind::Test { ", `ignore_leak = \"function\"`" } else { "" };
            return Err(option.error(format!("expected `procs = N`{for_tests} or `tokio`")));
        });
        Ok(())
    });
    parser.parse2(options)?;
    Ok(calls)
}
