//! Aggregates of the items of one list. They skip NULLs.

use std::cmp::Ordering;

use crate::Type;
use crate::expr::json::rows::{Row, json_kernel, needs};
use crate::expr::json::values::{double, exact};
use crate::expr::json::{items, string, write_double, write_exact};
use crate::expr::{Arithmetic, Expr, SqlOrd, TypeError, decimal};

fn present<'a>(row: Row<'a>) -> impl Iterator<Item = &'a str> {
    items(row.text(0)).filter(|&item| item != "null")
}

pub(super) fn count(args: &[Expr]) -> Result<Expr, TypeError> {
    args[0].item_type("list_count")?;
    let kernel = json_kernel!("list_count", 1, |row, out| {
        write_exact(present(row).count() as i128, Type::BIGINT, out);
        Some(())
    });
    Ok(Expr::call(kernel, args.to_vec(), Type::BIGINT))
}

pub(super) fn sum(args: &[Expr]) -> Result<Expr, TypeError> {
    total("list_sum", &args[0])
}

pub(super) fn mean(args: &[Expr]) -> Result<Expr, TypeError> {
    let total = total("list_avg", &args[0])?;
    Expr::arithmetic(Arithmetic::Divide, total, count(args)?)
}

fn total(user: &str, list: &Expr) -> Result<Expr, TypeError> {
    let item = list.item_type(user)?;
    let ty = match item.digits() {
        Some((_, scale)) => Type::widest_decimal(scale),
        None if item == Type::Double => item,
        None => return Err(needs(user, "a list of numbers", list)),
    };
    let kernel = json_kernel!("list_sum", 1, |row, out| {
        let (ty, mut items) = (row.call.ty, present(row).peekable());
        match items.peek() {
            None => {}
            Some(_) if ty == Type::Double => write_double(items.filter_map(double).sum(), out),
            Some(_) => {
                let sum = items.try_fold(0, |sum, item| exact(item, ty)?.checked_add(sum))?;
                write_exact(decimal::fit(sum, Type::MAX_PRECISION)?, ty, out);
            }
        }
        Some(())
    });
    Ok(Expr::call(kernel, vec![list.clone()], ty))
}

pub(super) fn least(args: &[Expr]) -> Result<Expr, TypeError> {
    let kernel = json_kernel!("list_min", 1, |row, out| {
        out.extend(present(row).min_by(|a, b| order(a, b, row.call.ty)));
        Some(())
    });
    Expr::call(kernel, args.to_vec(), args[0].item_type("list_min")?).sortable()
}

pub(super) fn greatest(args: &[Expr]) -> Result<Expr, TypeError> {
    let kernel = json_kernel!("list_max", 1, |row, out| {
        out.extend(present(row).max_by(|a, b| order(a, b, row.call.ty)));
        Some(())
    });
    Expr::call(kernel, args.to_vec(), args[0].item_type("list_max")?).sortable()
}

fn order(a: &str, b: &str, ty: Type) -> Ordering {
    match ty {
        Type::Json | Type::Nested(_) => a.cmp(b),
        Type::Text => string(a).cmp(&string(b)),
        Type::Double => (double(a).zip(double(b))).map_or(Ordering::Equal, |(a, b)| a.sql_cmp(b)),
        _ => exact(a, ty).cmp(&exact(b, ty)),
    }
}
