AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Weir on Lambda, with a function URL and a sample REST API that it limits. See docs/guides/lambda.md.

Parameters:
  Store:
    Type: String
    Default: ""
    Description: The store's URL, without its password, such as rediss://HOST:6379.
    AllowedPattern: "((rediss?|cosmos)://([^:@/]+@)?[^@]+)?"
    ConstraintDescription: must be a redis://, rediss:// or cosmos:// URL with no password in it (use StoreKeySecret)
  Regions:
    Type: String
    Default: ""
    Description: In place of Store, every region's store, such as eu=rediss://HOST:6379,us=rediss://HOST:6379. Deploy a stack in each.
    AllowedPattern: "([^@]*://[^:@/]+@)*[^@]*"
    ConstraintDescription: must have no password in it (use StoreKeySecret)
  Region:
    Type: String
    Default: ""
    Description: Which of Regions this stack is.
  ApiKeySecret:
    Type: String
    Default: ""
    Description: The ARN of a secret with the API key to use, such as a replica of another region's. The key signs tickets, so regions must share it.
  StoreKeySecret:
    Type: String
    Default: ""
    Description: The ARN of a Secrets Manager secret that holds the store's password or key, if it has one.
  Subnets:
    Type: CommaDelimitedList
    Default: ""
    Description: Subnets from which the store can be reached, if it is in a VPC.
  SecurityGroups:
    Type: CommaDelimitedList
    Default: ""
    Description: The function's security groups in that VPC.
  OidcIssuer:
    Type: String
    Default: ""
    Description: An OpenID provider whose tokens Weir takes beside its keys. The function must be able to reach it.
  OidcAudience:
    Type: String
    Default: ""
    Description: What those tokens call Weir. Required with OidcIssuer.
  OidcClientId:
    Type: String
    Default: ""
    Description: The public client that the dashboard signs in as.

Rules:
  OneStoreOrRegions:
    Assertions:
      - AssertDescription: Give either Store, or Regions and Region.
        Assert: !Or
          - !And [!Not [!Equals [!Ref Store, ""]], !Equals [!Ref Regions, ""], !Equals [!Ref Region, ""]]
          - !And [!Equals [!Ref Store, ""], !Not [!Equals [!Ref Regions, ""]], !Not [!Equals [!Ref Region, ""]]]

Conditions:
  HasApiKey: !Not [!Equals [!Ref ApiKeySecret, ""]]
  HasStoreKey: !Not [!Equals [!Ref StoreKeySecret, ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref Subnets], ""]]

Resources:
  ApiKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Weir's API key
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  AdminKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Weir's admin key
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  Weir:
    Type: AWS::Serverless::Function
    Properties:
      # For x86_64, change both of these lines.
      CodeUri: ../../dist/weir-lambda-arm64.zip
      Architectures: [arm64]
      Runtime: provided.al2023
      Handler: bootstrap
      MemorySize: 256
      Timeout: 10
      FunctionUrlConfig:
        AuthType: NONE # Weir checks its own keys.
      VpcConfig: !If
        - InVpc
        - { SubnetIds: !Ref Subnets, SecurityGroupIds: !Ref SecurityGroups }
        - !Ref AWS::NoValue
      Environment:
        Variables:
          WEIR_STORE: !Ref Store
          WEIR_REGIONS: !Ref Regions
          WEIR_REGION: !Ref Region
          WEIR_STORE_KEY: !If [HasStoreKey, !Sub "{{resolve:secretsmanager:${StoreKeySecret}}}", !Ref AWS::NoValue]
          WEIR_API_KEY: !If [HasApiKey, !Sub "{{resolve:secretsmanager:${ApiKeySecret}}}", !Sub "{{resolve:secretsmanager:${ApiKey}}}"]
          WEIR_ADMIN_KEY: !Sub "{{resolve:secretsmanager:${AdminKey}}}"
          WEIR_OIDC_ISSUER: !Ref OidcIssuer
          WEIR_OIDC_AUDIENCE: !Ref OidcAudience
          WEIR_OIDC_CLIENT_ID: !Ref OidcClientId

  # What follows is the sample, and the three resources to copy for an API of your own come first.
  Authorizer:
    Type: AWS::ApiGateway::Authorizer
    Properties:
      RestApiId: !Ref SampleApi
      Name: weir
      Type: REQUEST
      AuthorizerUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Weir.Arn}/invocations
      AuthorizerResultTtlInSeconds: 0 # A cached answer would let requests past uncounted.

  AuthorizerPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Weir
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SampleApi}/authorizers/${Authorizer}

  # An authorizer cannot choose a status, so this turns its Deny from 403 into 429.
  Refusal:
    Type: AWS::ApiGateway::GatewayResponse
    Properties:
      RestApiId: !Ref SampleApi
      ResponseType: ACCESS_DENIED
      StatusCode: "429"
      ResponseParameters:
        gatewayresponse.header.Retry-After: context.authorizer.retryAfter
        gatewayresponse.header.RateLimit: context.authorizer.rateLimit
        gatewayresponse.header.RateLimit-Policy: context.authorizer.rateLimitPolicy
        gatewayresponse.header.Cache-Control: "'no-store'"
      ResponseTemplates:
        application/json: $context.authorizer.body

  SampleApi:
    Type: AWS::ApiGateway::RestApi
    Properties:
      Name: !Sub ${AWS::StackName}-sample
      EndpointConfiguration: { Types: [REGIONAL] }

  SampleMethod:
    Type: AWS::ApiGateway::Method
    Properties:
      RestApiId: !Ref SampleApi
      ResourceId: !GetAtt SampleApi.RootResourceId
      HttpMethod: GET
      AuthorizationType: CUSTOM
      AuthorizerId: !Ref Authorizer
      MethodResponses: [{ StatusCode: "200" }]
      Integration:
        Type: MOCK
        RequestTemplates: { application/json: '{"statusCode": 200}' }
        IntegrationResponses:
          - StatusCode: "200"
            ResponseTemplates: { application/json: '{"message": "Allowed."}' }

  SampleDeployment:
    Type: AWS::ApiGateway::Deployment
    DependsOn: [SampleMethod, Refusal]
    Properties:
      RestApiId: !Ref SampleApi
      StageName: sample

Outputs:
  Url:
    Value: !GetAtt WeirUrl.FunctionUrl
  SampleUrl:
    Value: !Sub https://${SampleApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/sample/
  FunctionArn:
    Value: !GetAtt Weir.Arn
  ApiKeySecret:
    Value: !If [HasApiKey, !Ref ApiKeySecret, !Ref ApiKey]
  AdminKeySecret:
    Value: !Ref AdminKey
