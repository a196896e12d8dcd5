//! The last forms that a user has sent, with their answers.
//!
//! They let a page show its answer again at every refresh, and keep a reload or a double click from
//! writing twice.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use axum::http::StatusCode;

use super::answer::{Answer, Detail};
use super::params::Params;
use super::problem::Problem;
use super::replay_job::ReplayJob;
use super::security::random_token;

/// Each form on a page has a number of its own in this field. A request without one is a script's,
/// which means each of its writes.
pub(super) const NUMBER_FIELD: &str = "form";
const MAX_FORMS: usize = 32;
/// Older answers are forgotten while their messages take more than this.
const MAX_BODY_BYTES: usize = 64 << 20;

pub(super) struct SentForm {
    /// A secret, by which a page asks for this form again.
    pub(super) id: String,
    pub(super) params: Params,
    /// Empty while the write runs.
    pub(super) answer: OnceLock<Answer>,
}

impl SentForm {
    pub(super) fn detail(&self) -> Option<&Detail> {
        Some(&self.answer.get()?.detail)
    }

    fn replay(&self) -> Option<&Arc<ReplayJob>> {
        match self.detail()? {
            Detail::Replay(job) => Some(job),
            _ => None,
        }
    }

    fn is_running(&self) -> bool {
        self.answer.get().is_none() || self.replay().is_some_and(|job| job.is_running())
    }
}

#[derive(Default)]
pub(super) struct SentForms(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Oldest first.
    forms: VecDeque<Arc<SentForm>>,
    /// The id of every numbered form by a hash of its fields, also of those that are forgotten.
    ids: HashMap<u64, String>,
    hasher: RandomState,
}

impl SentForms {
    /// Keeps a form that has arrived. If the very same has arrived before, that one is returned.
    pub(super) fn receive(&self, params: &Params) -> Result<Arc<SentForm>, Problem> {
        let mut kept = self.lock();
        let hash = kept.hasher.hash_one(params);
        if let Some(id) = kept.ids.get(&hash) {
            return kept.find(id).ok_or_else(forgotten);
        }
        let form = new_form(params)?;
        if params.has(NUMBER_FIELD) {
            kept.ids.insert(hash, form.id.clone());
        }
        kept.add(Arc::clone(&form));
        Ok(form)
    }

    /// Keeps what was typed into a form that was not acted on. It may be sent again.
    pub(super) fn refuse(&self, params: &Params, why: Problem) -> Result<Arc<SentForm>, Problem> {
        let form = new_form(params)?;
        form.answer.get_or_init(|| why.into());
        self.add(Arc::clone(&form));
        Ok(form)
    }

    pub(super) fn add(&self, form: Arc<SentForm>) {
        self.lock().add(form);
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<SentForm>> {
        self.lock().find(id)
    }

    pub(super) fn take(&self, id: &str) -> Option<Arc<SentForm>> {
        let forms = &mut self.lock().forms;
        let position = forms.iter().position(|form| form.id == id)?;
        forms.remove(position)
    }

    pub(super) fn newest_replay(
        &self,
        is_wanted: impl Fn(&ReplayJob) -> bool,
    ) -> Option<Arc<ReplayJob>> {
        let kept = self.lock();
        let jobs = kept.forms.iter().filter_map(|form| form.replay());
        let wanted = jobs.filter(|job| is_wanted(job));
        wanted.max_by_key(|job| job.number).cloned()
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    fn find(&self, id: &str) -> Option<Arc<SentForm>> {
        self.forms.iter().find(|form| form.id == id).cloned()
    }

    fn add(&mut self, form: Arc<SentForm>) {
        while (self.forms.len() >= MAX_FORMS || self.body_bytes() > MAX_BODY_BYTES)
            && let Some(oldest) = self.forms.iter().position(|form| !form.is_running())
        {
            self.forms.remove(oldest);
        }
        self.forms.push_back(form);
    }

    fn body_bytes(&self) -> usize {
        let answers = self.forms.iter().filter_map(|form| form.answer.get());
        answers.map(Answer::body_bytes).sum()
    }
}

fn new_form(params: &Params) -> Result<Arc<SentForm>, Problem> {
    Ok(Arc::new(SentForm {
        id: random_token().map_err(Problem::no_random_numbers)?,
        params: params.clone(),
        answer: OnceLock::new(),
    }))
}

pub(super) fn forgotten() -> Problem {
    Problem::new(
        StatusCode::GONE,
        "The answer is no longer kept",
        "This form was sent earlier, and it has not been sent again. The console keeps only the \
         last answers, and only while it runs. The Journal page shows what was written.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(forms: &SentForms, encoded: &str) -> Result<String, StatusCode> {
        let mut params = Params::default();
        params.add_encoded(encoded.as_bytes());
        let form = forms.receive(&params).map_err(|problem| problem.status)?;
        form.answer.get_or_init(|| Detail::Nothing.into());
        Ok(form.id.clone())
    }

    #[test]
    fn only_the_very_same_numbered_form_is_a_repeat() {
        let forms = SentForms::default();
        let first = send(&forms, "form=1&key=a");
        assert_eq!(send(&forms, "form=1&key=a"), first);
        assert_ne!(send(&forms, "form=1&key=b"), first);
        assert_ne!(send(&forms, "form=2&key=a"), first);
        assert_ne!(send(&forms, "key=a"), send(&forms, "key=a"));
    }

    #[test]
    fn a_form_whose_answer_is_forgotten_is_still_not_taken_again() {
        let forms = SentForms::default();
        for number in 0..=MAX_FORMS {
            send(&forms, &format!("form={number}")).unwrap();
        }
        assert_eq!(send(&forms, "form=0"), Err(StatusCode::GONE));
        assert!(send(&forms, "form=1").is_ok());
    }
}
