package certs

// TrustVariables lists the environment variables in which clients look for a
// file of roots. Each can be set to the file that [Authority.WriteBundle] makes.
func TrustVariables() []string {
	return []string{
		"SSL_CERT_FILE",                    // OpenSSL, Go, Ruby, and Python's urllib, httpx and aiohttp
		"CURL_CA_BUNDLE",                   // curl
		"REQUESTS_CA_BUNDLE",               // Python's requests
		"NODE_EXTRA_CA_CERTS",              // Node
		"AWS_CA_BUNDLE",                    // the AWS SDKs
		"GIT_SSL_CAINFO",                   // git
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", // gRPC's C core
		"HTTPLIB2_CA_CERTS",                // Python's httplib2, and so Google's API client
	}
}
