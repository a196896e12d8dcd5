//! A signed-in user of the console without a browser, who can also send what no page offers.

use reqwest::{Method, RequestBuilder, Response};

use crate::support::{Service, http, until};

const TOKEN_LENGTH: usize = 64;

pub(crate) struct ConsoleClient {
    /// Scheme, host and port.
    pub(super) site: String,
    /// The session's cookie, as `name=value`.
    cookie: String,
    /// The value that each form must carry, to prove that it comes from the console's own page.
    pub(super) token: String,
}

impl ConsoleClient {
    /// Signs in, and waits until the console has finished its first check.
    pub(crate) async fn sign_in(console: &Service, user: &str) -> Self {
        let response = try_sign_in(console, user, user).await;
        let mut client = Self::with_cookie_of(console, &response);
        let is_ready = async || client.get("/").await.status == 200;
        until("the first check has finished", is_ready).await;
        let overview = client.get("/").await.text;
        let (_, after_field) = overview.split_once("name=\"token\" value=\"").unwrap();
        client.token = after_field[..TOKEN_LENGTH].into();
        client
    }

    /// A client with the session of a successful sign-in. The client has no token, so it can only
    /// read.
    pub(super) fn with_cookie_of(console: &Service, signed_in: &Response) -> Self {
        let set_cookie = signed_in.headers()["set-cookie"].to_str().unwrap();
        let (cookie, _attributes) = set_cookie.split_once(';').unwrap();
        Self::with_cookie(console, cookie)
    }

    pub(super) fn with_cookie(console: &Service, cookie: &str) -> Self {
        Self {
            site: console.url.clone(),
            cookie: cookie.into(),
            token: String::new(),
        }
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = http().build().unwrap();
        client
            .request(method, format!("{}{path}", self.site))
            .header("cookie", &self.cookie)
    }

    pub(crate) async fn get(&self, path: &str) -> FetchedPage {
        FetchedPage::fetch(self.request(Method::GET, path)).await
    }

    /// Sends a form with the session's token and these URL-encoded fields.
    /// A look at a queue can outlast its request. This is its page when it has ended.
    pub(super) async fn get_after_look(&self, path: &str) -> FetchedPage {
        let has_ended = async || !self.get(path).await.text.contains("Looking: ");
        until("the look has ended", has_ended).await;
        self.get(path).await
    }

    pub(super) async fn post(&self, path: &str, fields: &str) -> FetchedPage {
        let form = format!("token={}&{fields}", self.token);
        FetchedPage::fetch(self.request(Method::POST, path).body(form)).await
    }
}

pub(super) async fn try_sign_in(console: &Service, user: &str, password: &str) -> Response {
    let client = http().build().unwrap();
    let request = client
        .post(format!("{}/sign-in", console.url))
        .body(format!("username={user}&password={password}"));
    request.send().await.unwrap()
}

pub(crate) struct FetchedPage {
    url: String,
    pub(crate) status: u16,
    pub(crate) text: String,
}

impl FetchedPage {
    pub(super) async fn fetch(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self {
            url: response.url().to_string(),
            status: response.status().as_u16(),
            text: String::from_utf8_lossy(&response.bytes().await.unwrap()).into(),
        }
    }

    #[track_caller]
    pub(crate) fn has_status(&self, status: u16) -> &Self {
        assert_eq!(self.status, status, "{}: {}", self.url, self.text);
        self
    }

    #[track_caller]
    pub(crate) fn shows(&self, phrase: &str) -> &Self {
        let Self { url, text, .. } = self;
        assert!(text.contains(phrase), "{url} lacks {phrase:?}: {text}");
        self
    }

    #[track_caller]
    pub(crate) fn never_shows(&self, phrase: &str) -> &Self {
        let Self { url, text, .. } = self;
        assert!(!text.contains(phrase), "{url} has {phrase:?}: {text}");
        self
    }
}
