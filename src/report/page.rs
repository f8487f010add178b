//! The frame, the style and the scripts that every HTML page shares.

use anyhow::Result;
use minijinja::Environment;
use serde::Serialize;

use crate::io::text::printable;

/// Renders `template`, which extends `base.html` and fills its blocks `title`, `style`, `header` and `content`.
///
/// Every value of `context` is escaped. The page is self-contained, and its body is left open for more to follow.
pub(crate) fn render_page(template: &str, context: impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    environment.add_global("version", env!("CARGO_PKG_VERSION"));
    environment.add_template("base.html", include_str!("html/base.html"))?;
    environment.add_template("base.css", include_str!("html/base.css"))?;
    let page = environment.render_named_str("page.html", template, context)?;
    // The page may go to a terminal, with `--html -`.
    Ok(page.lines().map(|line| format!("{}\n", printable(line))).collect())
}

/// The element that ends a page: its own `scripts`, after the shared ones for elements and tables.
pub(crate) fn page_script(scripts: &[&str]) -> String {
    let shared = [include_str!("html/elements.js"), include_str!("html/table.js")];
    format!("<script type=\"module\">\n{}</script>\n", [&shared, scripts].concat().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text_in_the_title_and_the_body() {
        let template = r#"{% extends "base.html" %}
            {% block title %}{{ name }}{% endblock %}{% block content %}{{ name }}{% endblock %}"#;
        let page = render_page(template, minijinja::context! { name => "<script>" }).unwrap();
        assert!(!page.contains("<script>"));
        assert_eq!(page.matches("&lt;script&gt;").count(), 3);
    }
}
