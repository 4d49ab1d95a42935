//! Reading a listing whole. A delete between two pages can move an item onto a page that has been read.

use std::collections::BTreeSet;

use fitout_model::base::call::CallError;

use crate::error::missing;

const MAX_PASSES: usize = 4;

/// A page's items, unless the reply lacks the list, and the token of the next page. Recorded answers of EKS and IAM
/// have the list even when it is empty, so one without it is garbled.
pub(crate) type Page<T> = (Option<Vec<T>>, Option<String>);

/// An item can be skipped only if an earlier one went meanwhile. So a listing of several pages is read again until all
/// of one pass is still there in the next. If that never happens, every item of any pass counts.
pub(crate) async fn whole<T>(
    (service, operation): (&'static str, &'static str),
    id_of: impl Fn(&T) -> String,
    page: impl AsyncFn(Option<String>) -> Result<Page<T>, CallError>,
) -> Result<Vec<T>, CallError> {
    let mut passes: Vec<Vec<T>> = Vec::new();
    while passes.len() < MAX_PASSES {
        let (mut items, mut token, mut tokens) = (Vec::new(), None, BTreeSet::new());
        loop {
            let (listed, next) = page(token).await?;
            items.extend(listed.ok_or_else(|| missing(service, operation, "the list"))?);
            token = next.filter(|next| !next.is_empty());
            match &token {
                Some(next) if !tokens.insert(next.clone()) => return Err(missing(service, operation, "a last page")),
                Some(_) => {}
                None => break,
            }
        }
        if tokens.is_empty() {
            return Ok(items);
        }
        let ids: BTreeSet<String> = items.iter().map(&id_of).collect();
        if passes.last().is_some_and(|before| before.iter().all(|item| ids.contains(&id_of(item)))) {
            passes = vec![items];
            break;
        }
        passes.push(items);
    }
    let mut ids = BTreeSet::new();
    Ok(passes.into_iter().rev().flatten().filter(|item| ids.insert(id_of(item))).collect())
}

/// For a listing of the SDK's: the request, its token's setter, what makes a `Page` of the reply, and an item's id.
macro_rules! listing {
    ($names:expr, $request:expr, $set_token:ident, |$reply:ident| $page:expr, $id_of:expr) => {
        $crate::clients::paging::whole($names, $id_of, async |token| {
            let $reply = $crate::error::OrCallError::or_call_error($request.$set_token(token).send().await)?;
            Ok($page)
        })
    };
}
pub(crate) use listing;

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::FutureExt;

    use super::*;

    /// Pages of two. `deletes` says which item goes after each call.
    fn list(items: &str, deletes: &str) -> (String, usize) {
        let (items, calls) = (RefCell::new(Vec::from_iter(items.chars())), RefCell::new(0));
        let page = async |token: Option<String>| {
            let (start, mut items) = (token.map_or(0, |token| token.parse().unwrap()), items.borrow_mut());
            let next = (start + 2 < items.len()).then(|| (start + 2).to_string());
            let page = items.iter().skip(start).take(2).copied().collect();
            let gone = deletes.chars().nth(calls.replace_with(|calls| *calls + 1));
            items.retain(|item| Some(*item) != gone);
            Ok((Some(page), next))
        };
        let listed = whole(("ec2", "List"), char::to_string, page).now_or_never().unwrap().unwrap();
        (listed.into_iter().collect(), calls.take())
    }

    #[test]
    fn an_item_that_a_delete_moves_to_an_earlier_page_is_not_missed() {
        assert_eq!(list("ab", ""), ("ab".into(), 1));
        assert_eq!(list("abcd", ""), ("abcd".into(), 4));
        assert_eq!(list("abcd", "a"), ("bcd".into(), 6));
        assert_eq!(list("abcdef", "a--b").0, "cdef");
    }

    #[test]
    fn a_reply_with_no_list_or_no_end_is_an_error() {
        for reply in [(None, None), (Some(vec!['a']), Some("again".to_owned()))] {
            let listed = whole(("ec2", "List"), char::to_string, async |_| Ok(reply.clone())).now_or_never();
            assert_eq!(listed.unwrap().unwrap_err().code, "UnexpectedReply");
        }
    }
}
