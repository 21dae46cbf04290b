pub(crate) async fn serve(_: &std::sync::Arc<crate::Gateway>, _: tokio::net::TcpListener) {}
