export * from '../../../remote/credentials.js';
