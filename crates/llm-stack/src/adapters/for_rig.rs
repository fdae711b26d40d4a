use bytes::Bytes;
use futures_util::TryStreamExt;
use http::{HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use llm_http::Body;
use rig_http::http_client::{
    BoxedStream, Error, HttpClientExt, LazyBody, MultipartForm, Result, StreamingResponse,
    multipart::{Part, PartContent},
};

use crate::Client;

/// Give the client to a provider configuration's `connect`, or to a provider's `with_http`.
impl HttpClientExt for Client {
    fn send<T, U>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        T: Into<Bytes> + Send,
        U: From<Bytes> + Send + 'static,
    {
        whole(self.clone(), Ok(request.map(Into::into)))
    }

    fn send_multipart<U>(
        &self,
        request: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        U: From<Bytes> + Send + 'static,
    {
        whole(self.clone(), encode(request))
    }

    async fn send_streaming<T: Into<Bytes> + Send>(
        &self,
        request: Request<T>,
    ) -> Result<StreamingResponse> {
        let response = successful(self, request.map(Into::into)).await?;
        Ok(response.map(|body| {
            Box::pin(TryStreamExt::map_err(
                body.into_data_stream(),
                Error::instance,
            )) as BoxedStream
        }))
    }
}

async fn whole<U>(client: Client, request: Result<Request<Bytes>>) -> Result<Response<LazyBody<U>>>
where
    U: From<Bytes> + Send + 'static,
{
    let read = async |body: Body| body.bytes().await.map(U::from).map_err(Error::instance);
    Ok(successful(&client, request?)
        .await?
        .map(|body| Box::pin(async move { read(body).await }) as LazyBody<U>))
}

/// rig takes any other status as an error.
async fn successful(client: &Client, request: Request<Bytes>) -> Result<Response<Body>> {
    let Ok(response) = client.respond(request.map(Body::from)).await;
    if response.status().is_success() {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let text = String::from_utf8_lossy(&body.bytes().await.map_err(Error::instance)?).into_owned();
    Err(Error::non_success_with_details(
        parts.status,
        parts.headers,
        text,
    ))
}

/// rig's encoder writes names as they are, and takes its boundary from the clock.
fn encode(request: Request<MultipartForm>) -> Result<Request<Bytes>> {
    let (mut parts, form) = request.into_parts();
    let empty = MultipartForm::new().boundary(format!("{:032x}", fastrand::u128(..)));
    let (boundary, body) = form
        .into_parts()
        .into_iter()
        .map(escaped)
        .fold(empty, MultipartForm::part)
        .encode();
    parts.headers.insert(
        CONTENT_TYPE,
        HeaderValue::try_from(format!("multipart/form-data; boundary={boundary}"))?,
    );
    Ok(Request::from_parts(parts, body))
}

fn escaped(part: Part) -> Part {
    let escape = |name: String| {
        name.replace('"', "%22")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    };
    let (name, content, filename, content_type) = part.into_pieces();
    let part = match content {
        PartContent::Text(text) => Part::text(escape(name), text),
        PartContent::Binary(bytes) => Part::bytes(escape(name), bytes),
    };
    let part = filename.map(escape).into_iter().fold(part, Part::filename);
    content_type.into_iter().fold(part, Part::content_type)
}
