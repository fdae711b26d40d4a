use std::{collections::BTreeSet, fmt, sync::Arc};

use crate::{Failure, Kind};

const MAX_HEADER_LABELS: usize = 32;

/// Whose request this is and what its answer depends on. Insert one as a request extension.
///
/// Requests with different scopes never share an answer.
///
/// ```
/// let scope = llm_core::Scope::new().tenant("acme").task("support").snapshot("42").locale("ko");
/// assert!(scope.labels().any(|label| label == ("snapshot", "42")));
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Scope(Arc<Fields>);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Fields {
    tenant: Option<String>,
    labels: BTreeSet<(String, String)>,
}

impl Scope {
    /// A scope with no tenant and no labels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the tenant, who owns the limits, the budget and the cached answers.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).tenant = Some(tenant.into());
        self
    }

    /// Adds a label. Labels only add up: a second value for a name narrows the scope further.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0)
            .labels
            .insert((name.into(), value.into()));
        self
    }

    /// Adds the label `task`: the feature that asks.
    pub fn task(self, task: impl Into<String>) -> Self {
        self.label("task", task)
    }

    /// Adds the label `permission`: something that the user may see. Call it once for each.
    pub fn permission(self, permission: impl Into<String>) -> Self {
        self.label("permission", permission)
    }

    /// Adds the label `template`: the version of the prompt template.
    pub fn template(self, version: impl Into<String>) -> Self {
        self.label("template", version)
    }

    /// Adds the label `snapshot`: the version of the documents behind the prompt.
    pub fn snapshot(self, version: impl Into<String>) -> Self {
        self.label("snapshot", version)
    }

    /// Adds the label `schema`: the version of the output schema.
    pub fn schema(self, version: impl Into<String>) -> Self {
        self.label("schema", version)
    }

    /// Adds the label `locale`.
    pub fn locale(self, locale: impl Into<String>) -> Self {
        self.label("locale", locale)
    }

    /// The tenant, if one was named.
    pub fn tenant_name(&self) -> Option<&str> {
        self.0.tenant.as_deref()
    }

    /// The labels as name and value, sorted.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0
            .labels
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Adds the labels of `x-llm-scope` headers.
    #[doc(hidden)]
    pub fn narrowed<'a>(
        mut self,
        headers: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Self, Failure> {
        let invalid = |cause| Failure::new(Kind::InvalidRequest, format!("x-llm-scope {cause}"));
        let mut count = 0;
        for header in headers {
            let text = str::from_utf8(header).map_err(|_| invalid("must be UTF-8"))?;
            for label in text
                .split(',')
                .map(str::trim)
                .filter(|label| !label.is_empty())
            {
                let (name, value) = label
                    .split_once('=')
                    .filter(|(name, _)| !name.is_empty())
                    .ok_or_else(|| invalid("takes labels such as `snapshot=42, locale=ko`"))?;
                count += 1;
                if count > MAX_HEADER_LABELS {
                    return Err(invalid(&format!(
                        "takes at most {MAX_HEADER_LABELS} labels"
                    )));
                }
                self = self.label(name.trim(), value.trim());
            }
        }
        Ok(self)
    }
}

// Label values can name a person, so they stay out.
impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("tenant", &self.0.tenant)
            .field("labels", &self.0.labels.len())
            .finish()
    }
}
